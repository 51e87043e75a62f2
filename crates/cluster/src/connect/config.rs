//! Lays the flags over the kubeconfig, and makes kube's configuration of the result.
//!
//! kube's own loader takes no such flags, and fails on a `NO_PROXY` that kubectl accepts.

use std::io::IsTerminal;
use std::path::Path;
use std::time::Duration;

use http::Uri;
use kube::Config;
use kube::config::{AuthInfo, Cluster, ExecAuthCluster, ExecInteractiveMode};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::error::ConnectError;
use super::flags::Connection;
use super::kubeconfig::{self, Choice};
use super::{kuberc, proxy};

pub(crate) fn resolve(flags: &Connection) -> Result<Config, ConnectError> {
    let Choice { mut cluster, user, namespace, has_any_cluster } = kubeconfig::choose(flags)?;
    override_cluster(&mut cluster, flags);
    let mut config = match &cluster.server {
        Some(server) => Config::new(address(server)?),
        None if has_any_cluster => return Err(ConnectError::NoServer),
        None => Config::incluster().map_err(|_| ConnectError::Nowhere)?,
    };
    if cluster.server.is_some() {
        config.auth_info = user;
        config.proxy_url = proxy::choose(cluster.proxy_url.as_deref(), &config.cluster_url)?;
    }
    if let Some(namespace) = namespace {
        config.default_namespace = namespace;
    }
    override_user(&mut config.auth_info, flags);
    if config.cluster_url.scheme_str() != Some("https") {
        config.auth_info = without_credentials(config.auth_info);
    }

    // This is what a plugin is told of the cluster, and it comes with the authority loaded.
    let loaded =
        ExecAuthCluster::try_from(&cluster).map_err(|error| ConnectError::Kubeconfig(error.into()))?;
    if let Some(pem) = &loaded.certificate_authority_data {
        config.root_cert = Some(certificates(pem)?);
        config.root_cert_file = None;
    }
    kuberc::check(flags, config.auth_info.exec.as_ref().and_then(|plugin| plugin.command.as_deref()))?;
    if let Some(plugin) = &mut config.auth_info.exec {
        plugin.cluster = Some(loaded);
        // kube would let it read a script's input, such as the list of nodes in a `while read` loop.
        if !std::io::stdin().is_terminal() {
            plugin.interactive_mode = Some(ExecInteractiveMode::Never);
        }
    }
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
    config.tls_server_name = cluster.tls_server_name.filter(|name| !name.is_empty());
    config.disable_compression = flags.disable_compression || cluster.disable_compression == Some(true);

    // The default would repeat a refused eviction for minutes, and might succeed on a stale decision.
    config.default_retry = false;
    config.connect_timeout = Some(Duration::from_secs(10));
    let agent = http::HeaderValue::from_static(concat!("decant/", env!("CARGO_PKG_VERSION")));
    config.headers.push((http::header::USER_AGENT, agent));
    Ok(config)
}

fn override_cluster(cluster: &mut Cluster, flags: &Connection) {
    if flags.server.is_some() {
        cluster.server.clone_from(&flags.server);
    }
    if flags.server.is_some() || flags.tls_server_name.is_some() {
        cluster.tls_server_name.clone_from(&flags.tls_server_name);
    }
    if flags.certificate_authority.is_some() || flags.insecure_skip_tls_verify {
        cluster.certificate_authority.clone_from(&flags.certificate_authority);
        cluster.certificate_authority_data = None;
        cluster.insecure_skip_tls_verify = Some(flags.insecure_skip_tls_verify);
    }
}

fn override_user(user: &mut AuthInfo, flags: &Connection) {
    if let Some(token) = &flags.token {
        user.token = Some(token.as_str().into());
        user.token_file = None;
        user.auth_provider = None;
    }
    if user.token.is_some() {
        user.token_file.take_if(|path| !Path::new(path).exists());
    }
    if flags.client_certificate.is_some() {
        user.client_certificate.clone_from(&flags.client_certificate);
        user.client_certificate_data = None;
    }
    if flags.client_key.is_some() {
        user.client_key.clone_from(&flags.client_key);
        user.client_key_data = None;
    }
    user.username = flags.username.clone().or(user.username.take());
    user.password = flags.password.as_deref().map(Into::into).or(user.password.take());
    // As in kubectl, a plugin is run only for want of other credentials.
    let has_certificate = user.client_certificate.is_some() || user.client_certificate_data.is_some();
    if has_certificate || user.token.is_some() || user.token_file.is_some() || user.username.is_some() {
        user.exec = None;
    }

    user.impersonate = flags.impersonate.clone().or(user.impersonate.take());
    user.impersonate_uid = flags.impersonate_uid.clone().or(user.impersonate_uid.take());
    if !flags.impersonate_groups.is_empty() {
        user.impersonate_groups = Some(flags.impersonate_groups.clone());
    }
    for (key, value) in &flags.impersonate_extras {
        user.impersonate_user_extra
            .get_or_insert_default()
            .entry(key.clone())
            .or_default()
            .push(value.clone());
    }
}

/// As in kubectl, none are sent in the clear.
fn without_credentials(user: AuthInfo) -> AuthInfo {
    let AuthInfo { impersonate, impersonate_uid, impersonate_groups, impersonate_user_extra, .. } = user;
    AuthInfo {
        impersonate,
        impersonate_uid,
        impersonate_groups,
        impersonate_user_extra,
        ..AuthInfo::default()
    }
}

/// As in kubectl, a server with no scheme is reached without TLS.
fn address(server: &str) -> Result<Uri, ConnectError> {
    let url = if server.contains("://") { server.to_owned() } else { format!("http://{server}") };
    url.parse().map_err(|_| ConnectError::BadAddress(format!("the server {server:?}")))
}

fn certificates(pem: &[u8]) -> Result<Vec<Vec<u8>>, ConnectError> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem).collect();
    match all {
        Ok(all) if all.is_empty() => {
            Err(ConnectError::BadAuthority("it holds no certificate in PEM".to_owned()))
        }
        Ok(all) => Ok(all.iter().map(|certificate| certificate.to_vec()).collect()),
        Err(error) => Err(ConnectError::BadAuthority(error.to_string())),
    }
}
