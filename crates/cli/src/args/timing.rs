//! The flags that say how long a drain may take, and how long it has to.

use clap::Args;
use decant_engine::drain::DrainOptions;
use decant_model::policy::OnDeadline;
use decant_model::time::Period;

use super::values::positive_period;

#[derive(Args)]
pub struct DeadlineArgs {
    /// The nodes will be gone after this long, so each pod leaves in time whatever --downtime says; in a roll it counts from each node's turn
    #[arg(long, value_name = "DURATION", value_parser = positive_period)]
    deadline: Option<Period>,
    /// A pod whose budget still refuses at the deadline: evict (keep asking) or delete
    #[arg(long, value_name = "ACTION", default_value_t = OnDeadline::default(), requires = "deadline")]
    on_deadline: OnDeadline,
}

impl DeadlineArgs {
    pub fn added_to(&self, options: DrainOptions) -> DrainOptions {
        DrainOptions { deadline: self.deadline, on_deadline: self.on_deadline, ..options }
    }
}

#[derive(Args)]
pub struct TimingArgs {
    /// Give up and hand pods back after this long; 0 for never
    #[arg(long, value_name = "DURATION", default_value = "0")]
    timeout: Period,
    /// How long a pod that is to finish by itself is waited for; by default --ready-timeout
    #[arg(long, value_name = "DURATION", value_parser = positive_period)]
    wait_timeout: Option<Period>,
    /// Label each node out of external load balancers once its pods' replacements serve
    #[arg(long)]
    exclude_from_load_balancers: bool,
    /// How long after that label a node counts as drained, so that the load balancers have dropped it
    #[arg(long, value_name = "DURATION", default_value = "0s", requires = "exclude_from_load_balancers")]
    load_balancer_delay: Period,
    #[command(flatten)]
    deadline: DeadlineArgs,
}

impl TimingArgs {
    pub fn added_to(&self, options: DrainOptions) -> DrainOptions {
        DrainOptions {
            timeout: Some(self.timeout).filter(|timeout| *timeout != Period::ZERO),
            wait_timeout: self.wait_timeout,
            exclude_from_load_balancers: self.exclude_from_load_balancers,
            load_balancer_delay: self.load_balancer_delay,
            ..self.deadline.added_to(options)
        }
    }
}
