//! Runs the engine's hooks in their pods, through the API server.

use decant_engine::hook::{HookCall, HookEnd};
use decant_model::keys;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{AttachParams, ListParams};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::api::Api;

/// In bytes, for each of its two streams. A hook that writes more has failed.
const MOST_OUTPUT: usize = 1 << 20;
/// In bytes. The end of the output is where a program says what went wrong.
const QUOTED_OUTPUT: usize = 300;

/// If this is dropped, the connection is closed, and the hook's process may run on in the container.
pub(crate) async fn run(api: Api, call: HookCall) -> HookEnd {
    try_to_run(&api, &call).await.unwrap_or_else(|end| end)
}

async fn try_to_run(api: &Api, call: &HookCall) -> Result<HookEnd, HookEnd> {
    let pods = kube::Api::<Pod>::namespaced(api.client().await, &call.pod.namespace);
    // An exec goes by name alone, so this is as close as it gets to a precondition on the UID.
    let by_name = ListParams::default().fields(&format!("metadata.name={}", call.pod.name));
    let listed = pods.list(&by_name).await.map_err(not_started)?;
    let pod = listed.iter().find(|pod| pod.metadata.uid.as_deref() == Some(&call.uid));
    let pod = pod.ok_or_else(|| HookEnd::Failed("could not be started: the pod has gone".to_owned()))?;
    let container = call.container.as_deref().or_else(|| default_container(pod)).unwrap_or_default();

    let streams = AttachParams::default().container(container);
    let mut process = pods.exec(&call.pod.name, &call.command, &streams).await.map_err(not_started)?;
    let status = process.take_status();
    let (stdout, stderr) = tokio::try_join!(last_words(process.stdout()), last_words(process.stderr()))?;
    let status = match status {
        Some(status) => status.await,
        None => None,
    };
    let how = match status {
        Some(status) if status.status.as_deref() == Some("Success") => return Ok(HookEnd::Succeeded),
        Some(status) => {
            let mut causes = status.details.into_iter().flat_map(|it| it.causes).flatten();
            match causes.find(|it| it.reason.as_deref() == Some("ExitCode")).and_then(|it| it.message) {
                Some(code) => format!("exited with status {code}"),
                None => format!("failed: {}", status.message.unwrap_or_default()),
            }
        }
        None => "was cut off".to_owned(),
    };
    Ok(HookEnd::Failed(match [stderr, stdout].into_iter().find(|output| !output.is_empty()) {
        Some(output) => format!("{how}: {output}"),
        None => how,
    }))
}

/// As kubectl picks it.
fn default_container(pod: &Pod) -> Option<&str> {
    let mut names =
        pod.spec.iter().flat_map(|spec| &spec.containers).map(|container| container.name.as_str());
    let annotated = pod.annotations().get(keys::DEFAULT_CONTAINER);
    names.clone().find(|name| annotated.is_some_and(|it| it == name)).or_else(|| names.next())
}

fn not_started(error: kube::Error) -> HookEnd {
    match error {
        kube::Error::Api(status) if status.code == 403 => HookEnd::Forbidden(status.message),
        kube::Error::Api(status) => HookEnd::Failed(format!("could not be started: {}", status.message)),
        error => HookEnd::Failed(format!("could not be started: {error}")),
    }
}

async fn last_words(stream: Option<impl AsyncRead + Unpin>) -> Result<String, HookEnd> {
    let mut output = Vec::new();
    if let Some(stream) = stream {
        let read = stream.take(MOST_OUTPUT as u64 + 1).read_to_end(&mut output).await;
        read.map_err(|error| HookEnd::Failed(format!("was cut off: {error}")))?;
    }
    if output.len() > MOST_OUTPUT {
        return Err(HookEnd::Failed("wrote more than 1 MiB, and was cut off".to_owned()));
    }
    let last = &output[output.len().saturating_sub(QUOTED_OUTPUT)..];
    Ok(String::from_utf8_lossy(last).trim().to_owned())
}
