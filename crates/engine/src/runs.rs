//! What the engine has its caller run, and how each has ended.

use std::collections::BTreeMap;

#[derive(Debug)]
pub(crate) struct Runs<Run, End> {
    /// Those that this step has asked for.
    wanted: Vec<Run>,
    /// Each is remembered for as long as it is asked for.
    ends: BTreeMap<Run, End>,
}

impl<Run, End> Default for Runs<Run, End> {
    fn default() -> Self {
        Self { wanted: Vec::new(), ends: BTreeMap::new() }
    }
}

impl<Run: Clone + Ord, End> Runs<Run, End> {
    /// Keeps it running. A step that does not call this has it ended.
    pub fn keep(&mut self, run: &Run) {
        if !self.wanted.contains(run) {
            self.wanted.push(run.clone());
        }
    }

    pub fn end_of(&self, run: &Run) -> Option<&End> {
        self.ends.get(run)
    }

    pub fn note_end(&mut self, run: Run, end: End) {
        self.ends.insert(run, end);
    }

    /// Those that should be running after this step.
    pub fn end_step(&mut self) -> Vec<Run> {
        let mut wanted = std::mem::take(&mut self.wanted);
        self.ends.retain(|run, _| wanted.contains(run));
        wanted.retain(|run| !self.ends.contains_key(run));
        wanted
    }
}
