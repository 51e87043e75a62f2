//! Merges the kubeconfig files, and picks a cluster and a user from them.

use std::path::PathBuf;

use kube::config::{AuthInfo, Cluster, Kubeconfig, KubeconfigError};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::error::ConnectError;
use super::flags::Connection;

/// Any of them may be empty, and be filled in by flags.
pub(super) struct Choice {
    pub cluster: Cluster,
    pub user: AuthInfo,
    pub namespace: Option<String>,
    pub has_any_cluster: bool,
}

pub struct EntryNames {
    pub contexts: Vec<String>,
    pub clusters: Vec<String>,
    pub users: Vec<String>,
}

pub fn entry_names(flags: &Connection) -> Result<EntryNames, ConnectError> {
    let all = merged(flags)?;
    Ok(EntryNames {
        contexts: all.contexts.into_iter().map(|entry| entry.name).collect(),
        clusters: all.clusters.into_iter().map(|entry| entry.name).collect(),
        users: all.auth_infos.into_iter().map(|entry| entry.name).collect(),
    })
}

/// The context that says which cluster to use, unless a flag does.
pub fn context_name(flags: &Connection) -> Option<String> {
    let name = flags.context.clone().or_else(|| merged(flags).ok()?.current_context);
    name.filter(|_| flags.cluster.is_none() && flags.server.is_none())
}

pub(super) fn choose(flags: &Connection) -> Result<Choice, ConnectError> {
    let all = merged(flags)?;
    let missing = |what, name: &String| ConnectError::NoSuchEntry { what, name: name.clone() };

    let context = match flags.context.as_ref().or(all.current_context.as_ref()) {
        None => None,
        Some(name) => {
            let entry = all.contexts.iter().find(|entry| entry.name == *name);
            entry.ok_or_else(|| missing("context", name))?.context.as_ref()
        }
    };

    let cluster_name = flags.cluster.as_ref().or(context.map(|context| &context.cluster));
    let cluster = all.clusters.iter().find(|entry| Some(&entry.name) == cluster_name);
    if cluster.is_none()
        && let Some(name) = cluster_name
        && (flags.cluster.is_some() || flags.server.is_none())
    {
        return Err(missing("cluster", name));
    }

    // As in kubectl, only a user that the flag names has to exist.
    let user_name = flags.user.as_ref().or(context.and_then(|context| context.user.as_ref()));
    let user = all.auth_infos.iter().find(|entry| Some(&entry.name) == user_name);
    if user.is_none()
        && let Some(name) = &flags.user
    {
        return Err(missing("user", name));
    }

    Ok(Choice {
        cluster: cluster.and_then(|entry| as_go_reads(entry.cluster.as_ref()?)).unwrap_or_default(),
        user: user.and_then(|entry| as_go_reads(entry.auth_info.as_ref()?)).unwrap_or_default(),
        namespace: context.and_then(|context| context.namespace.clone()).filter(|name| !name.is_empty()),
        has_any_cluster: !all.clusters.is_empty(),
    })
}

/// To kubectl an empty string is an absent field, and base64 may be wrapped.
fn as_go_reads<T: Serialize + DeserializeOwned>(entry: &T) -> Option<T> {
    const PATHS: [&str; 4] = ["certificate-authority", "client-certificate", "client-key", "tokenFile"];
    let mut value = serde_json::to_value(entry).ok()?;
    value.as_object_mut()?.retain(|key, field| {
        let Value::String(text) = field else { return true };
        if key.ends_with("-data") {
            text.retain(|character| !character.is_ascii_whitespace());
        }
        // kube has joined an empty path to the kubeconfig's folder.
        let was_empty = PATHS.contains(&key.as_str()) && text.ends_with(std::path::MAIN_SEPARATOR);
        !text.is_empty() && !was_empty
    });
    serde_json::from_value(value).ok()
}

fn merged(flags: &Connection) -> Result<Kubeconfig, ConnectError> {
    let listed = std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty());
    let mut paths: Vec<PathBuf> = match (&flags.kubeconfig, listed) {
        (Some(path), _) => vec![path.clone()],
        (None, Some(list)) => std::env::split_paths(&list).collect(),
        (None, None) => std::env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
    };
    // kubectl skips a file that is merely listed and missing.
    paths.retain(|path| flags.kubeconfig.is_some() || path.exists());
    paths.into_iter().try_fold(Kubeconfig::default(), |merged, path| {
        let next = Kubeconfig::read_from(&path).and_then(|mut next| {
            next.current_context.take_if(|context| context.is_empty());
            merged.merge(next)
        });
        next.map_err(|error| {
            let cause = match error {
                KubeconfigError::ReadConfig(error, _) => error.to_string(),
                // The parser would quote the lines around the fault, which can hold credentials.
                KubeconfigError::Parse(error) => error.without_snippet().to_string(),
                other => other.to_string(),
            };
            ConnectError::File { what: "kubeconfig", path, cause }
        })
    })
}
