//! How many nodes may have a slot so far. The first goes alone, so that a bad maintenance costs only one.

use super::settings::Settings;

pub(super) struct Ramp {
    is_auto: bool,
    pub limit: usize,
    /// How many nodes have gone well under this limit.
    rolled: usize,
}

impl Ramp {
    pub fn new(settings: &Settings) -> Self {
        let is_auto = settings.pacing.is_auto;
        let starts_alone = settings.maintenance.is_some() || (is_auto && settings.drain.deadline.is_none());
        Self { is_auto, limit: if starts_alone { 1 } else { usize::MAX }, rolled: 0 }
    }

    pub fn note_success(&mut self) {
        self.rolled += 1;
        if self.rolled >= self.limit {
            self.limit = if self.is_auto { self.limit.saturating_mul(2) } else { usize::MAX };
            self.rolled = 0;
        }
    }

    pub fn note_trouble(&mut self) {
        if self.is_auto && self.limit < usize::MAX {
            (self.limit, self.rolled) = (1, 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn auto_doubles_after_each_round_and_starts_again_after_trouble() {
        let limits = |is_auto, events: &str| {
            let mut ramp = Ramp { is_auto, limit: 1, rolled: 0 };
            let mut after = |event| {
                if event == '!' {
                    ramp.note_trouble()
                } else {
                    ramp.note_success()
                }
                ramp.limit.min(9).to_string()
            };
            events.chars().map(&mut after).collect::<String>()
        };
        assert_eq!(limits(true, ".......!..."), "22444481224");
        assert_eq!(limits(false, "!..!."), "19999");
    }
}
