//! `decant restore --standing-budgets`. With no operator to open them, they would block every drain.

use std::io::Write;

use anyhow::{Result, bail};
use decant_cluster::{read, write};
use decant_engine::action::{Action, ActionKind, Write as Change};
use decant_engine::outcome::Outcome;
use decant_model::Name;
use decant_model::objects::{Budget, Kind, Stored};
use decant_model::state::Scope;
use decant_model::text::{count, printable};

use crate::args::ConnectionArgs;
use crate::exit::Exit;
use crate::log;

pub async fn delete(connection: &ConnectionArgs) -> Result<Exit> {
    let api = connection.api().await?;
    let cluster = read::once(&api, &[Kind::Budget], &Name::default()).await?;
    if let Some(denial) = cluster.coverage.failure(Kind::Budget, &Scope::All) {
        bail!("cannot list the budgets: {denial}");
    }
    let mut exit = Exit::Done;
    let mut deleted = 0;
    for budget in cluster.all::<Budget>().filter(|budget| budget.is_standing()) {
        let deletion = Action::on(ActionKind::Deleted, Kind::Budget, &budget.meta, Change::Delete);
        match write::alone(&api, &deletion).await {
            Outcome::Done => {
                deleted += 1;
                writeln!(std::io::stdout(), "{}: deleted", printable(&budget.reference().to_string()))?;
            }
            failure => {
                let cause = failure.error().unwrap_or("it has changed meanwhile; run this again");
                log::error(&format!("cannot delete {}: {cause}", budget.reference()));
                exit = Exit::Error;
            }
        }
    }
    writeln!(std::io::stdout(), "Deleted {}.", count(deleted, "standing budget"))?;
    Ok(exit)
}
