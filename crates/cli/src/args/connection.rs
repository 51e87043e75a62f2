//! kubectl's connection flags.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use decant_cluster::api::Api;
use decant_cluster::connect::{self, Connection};
use decant_model::text::shell_word;
use decant_model::time::Period;
use decant_rules::remedy::{Reader, Terminal};
use tokio::sync::OnceCell;

use super::spelling::without_secrets;
use super::values::{key_and_value, seconds_or_period, switch};

#[derive(Args)]
#[allow(clippy::duplicated_attributes, reason = "each names another argument")]
#[command(next_help_heading = "Connection")]
#[command(
    mut_arg("insecure_skip_tls_verify", switch),
    mut_arg("warnings_as_errors", switch),
    mut_arg("disable_compression", switch)
)]
pub struct ConnectionArgs {
    /// The kubeconfig file, in place of KUBECONFIG and ~/.kube/config
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<OsString>,
    /// The kubeconfig context to use
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The kubeconfig cluster to use
    #[arg(long, global = true, value_name = "NAME")]
    cluster: Option<String>,
    /// The kubeconfig user to use
    #[arg(long, global = true, value_name = "NAME")]
    user: Option<String>,
    /// The namespace, for commands that look at one
    #[arg(short, long, global = true, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub namespace: Option<String>,
    /// The user to impersonate
    #[arg(long = "as", global = true, value_name = "USER")]
    impersonate: Option<String>,
    /// A group to impersonate; repeat for more
    #[arg(long, global = true, value_name = "GROUP")]
    as_group: Vec<String>,
    /// How long one request may take; 0 for no limit
    #[arg(long, global = true, value_name = "DURATION", default_value = "1m", value_parser = seconds_or_period)]
    request_timeout: Period,
    /// Objects per page of a list; 0 for one page
    #[arg(long, global = true, value_name = "N", default_value_t = 500)]
    chunk_size: u32,

    /// The UID to impersonate
    #[arg(long, hide_short_help = true, global = true, value_name = "UID")]
    as_uid: Option<String>,
    /// An extra field to impersonate; repeat for more
    #[arg(long, hide_short_help = true, value_parser = key_and_value, global = true, value_name = "KEY=VALUE")]
    as_user_extra: Vec<(String, String)>,
    /// The address of the API server
    #[arg(short, long, hide_short_help = true, global = true, value_name = "URL")]
    server: Option<String>,
    /// The name to expect in the server's certificate
    #[arg(long, hide_short_help = true, global = true, value_name = "NAME")]
    tls_server_name: Option<String>,
    /// The file of the authority that signed the server's certificate
    #[arg(long, hide_short_help = true, global = true, value_name = "FILE")]
    certificate_authority: Option<String>,
    /// Do not check the server's certificate
    #[arg(long, global = true, hide_short_help = true)]
    insecure_skip_tls_verify: bool,
    /// A bearer token
    #[arg(long, hide_short_help = true, global = true, value_name = "TOKEN")]
    token: Option<String>,
    /// The file of a client certificate
    #[arg(long, hide_short_help = true, global = true, value_name = "FILE")]
    client_certificate: Option<String>,
    /// The file of that certificate's key
    #[arg(long, hide_short_help = true, global = true, value_name = "FILE")]
    client_key: Option<String>,
    /// The user for basic authentication
    #[arg(long, hide_short_help = true, global = true, value_name = "NAME")]
    username: Option<String>,
    /// The password for basic authentication
    #[arg(long, hide_short_help = true, global = true, value_name = "PASSWORD")]
    password: Option<String>,
    /// kubectl's preferences, whose credentialPluginPolicy is obeyed, in place of KUBERC and ~/.kube/kuberc
    #[arg(long, hide_short_help = true, global = true, value_name = "FILE")]
    kuberc: Option<OsString>,
    /// Exit with 1 if the server has sent a warning
    #[arg(long, global = true, hide_short_help = true)]
    warnings_as_errors: bool,
    /// Do not ask the server to compress large answers
    #[arg(long, global = true, hide_short_help = true)]
    disable_compression: bool,
    /// From 1, log the server's address; from 6, every request too
    #[arg(
        short = 'v',
        long = "v",
        global = true,
        hide_short_help = true,
        value_name = "LEVEL",
        default_value_t = 0
    )]
    pub verbosity: u32,

    /// One for the whole command, so that a credential plugin runs once.
    #[arg(skip)]
    api: OnceCell<Api>,
}

impl ConnectionArgs {
    pub async fn api(&self) -> Result<Api> {
        let flags = self.flags();
        Ok(self.api.get_or_try_init(|| Api::connect(&flags)).await?.clone())
    }

    /// How many of the server's warnings count as errors.
    pub fn fatal_warnings(&self) -> usize {
        self.api.get().filter(|_| self.warnings_as_errors).map_or(0, Api::warnings)
    }

    /// Remedies are spelled as this command was run, so that pasting one acts on the same cluster.
    pub fn terminal(&self) -> Terminal {
        let path = std::env::args_os().next().map(PathBuf::from);
        let program = match path
            .as_ref()
            .and_then(|path| path.file_name()?.to_str())
            .map(|name| name.trim_end_matches(".exe"))
        {
            Some("kubectl-decant") => "kubectl decant".to_owned(),
            name => shell_word(name.unwrap_or("decant")).into_owned(),
        };
        let flags = self.flags();
        let single = [
            ("kubeconfig", flags.kubeconfig.map(|path| path.display().to_string())),
            ("context", flags.context),
            ("cluster", flags.cluster),
            ("user", flags.user),
            ("server", flags.server),
            ("tls-server-name", flags.tls_server_name),
            ("certificate-authority", flags.certificate_authority),
            ("insecure-skip-tls-verify", flags.insecure_skip_tls_verify.then(|| "true".to_owned())),
            ("token", flags.token),
            ("client-certificate", flags.client_certificate),
            ("client-key", flags.client_key),
            ("username", flags.username),
            ("password", flags.password),
            ("as", flags.impersonate),
            ("as-uid", flags.impersonate_uid),
        ];
        let given = single.into_iter().filter_map(|(flag, value)| Some(format!("--{flag}={}", value?)));
        let groups = self.as_group.iter().map(|group| format!("--as-group={group}"));
        let extras = self.as_user_extra.iter().map(|(key, value)| format!("--as-user-extra={key}={value}"));
        Terminal {
            program,
            connection: without_secrets(given.chain(groups).chain(extras)),
            ..Terminal::default()
        }
    }

    /// As its user knows it: by the context, if there is one, and by its address.
    pub fn cluster_name(&self, api: &Api) -> String {
        let server = api.server();
        let server = server.trim_end_matches('/');
        match connect::context_name(&self.flags()) {
            Some(context) => format!("context {context} ({server})"),
            None => format!("the cluster at {server}"),
        }
    }

    pub fn reader(&self) -> Reader {
        Reader::Terminal(self.terminal())
    }

    /// As in kubectl, an empty value is none.
    pub fn flags(&self) -> Connection {
        let text = |value: &Option<String>| value.clone().filter(|text| !text.is_empty());
        let path =
            |value: &Option<OsString>| value.clone().filter(|path| !path.is_empty()).map(PathBuf::from);
        Connection {
            kubeconfig: path(&self.kubeconfig),
            kuberc: path(&self.kuberc),
            context: text(&self.context),
            cluster: text(&self.cluster),
            user: text(&self.user),
            server: text(&self.server),
            tls_server_name: text(&self.tls_server_name),
            certificate_authority: text(&self.certificate_authority),
            insecure_skip_tls_verify: self.insecure_skip_tls_verify,
            token: text(&self.token),
            client_certificate: text(&self.client_certificate),
            client_key: text(&self.client_key),
            username: text(&self.username),
            password: text(&self.password),
            impersonate: text(&self.impersonate),
            impersonate_uid: text(&self.as_uid),
            impersonate_groups: self.as_group.clone(),
            impersonate_extras: self.as_user_extra.clone(),
            request_timeout: self.request_timeout,
            chunk_size: self.chunk_size,
            disable_compression: self.disable_compression,
        }
    }
}
