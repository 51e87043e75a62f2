use anyhow::Result;

use crate::args::{ConnectionArgs, OperatorArgs};
use crate::exit::Exit;
use crate::platform::Signals;

pub async fn run(connection: &ConnectionArgs, args: &OperatorArgs) -> Result<Exit> {
    let mut signals = Signals::new()?;
    let api = connection.api().await?.sparing_memory();
    let settings = args.settings(connection.namespace.as_deref().unwrap_or(api.default_namespace()));
    decant_operator::run(api, settings, signals.any()).await?;
    Ok(Exit::Done)
}
