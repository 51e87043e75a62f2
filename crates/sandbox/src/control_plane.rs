//! etcd, kube-apiserver, kube-controller-manager and kube-scheduler, wired together on loopback.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

use anyhow::{Result, bail};
use serde_json::{Value, json};
use tokio::task::AbortHandle;

use crate::flags::{API_SERVER, API_SERVICE, CONTROLLER_MANAGER, CONTROLLERS, Layout, Nodes, free_port};
use crate::kubelet::{self, Behaviours};
use crate::process::{Guarded, Usage};
use crate::programs::Programs;
use crate::{Client, RUNTIME, Shared, credentials, wait_for, wait_until};

/// Names a `decant` to run in place of Kubernetes' disruption controller.
pub const DISRUPTION_VARIABLE: &str = "DECANT_SANDBOX_DISRUPTION";

pub struct Sandbox {
    pub client: Client,
    pub port: u16,
    pub(crate) behaviours: Behaviours,
    programs: Programs,
    layout: Layout,
    kubelet: Option<AbortHandle>,
    running: Mutex<BTreeMap<&'static str, Guarded>>,
    /// Declared last, so that it is dropped after the processes that write to the folder.
    _cleaner: Guarded,
}

impl Sandbox {
    /// One that several tests divide into scenes.
    pub fn shared() -> Arc<Self> {
        static SHARED: Shared<Sandbox> = Shared::new(|| Sandbox::start().expect("the sandbox starts"));
        SHARED.get()
    }

    pub fn start() -> Result<Arc<Self>> {
        // Another process can take a port between our choosing it and its server binding it.
        let sandbox = Self::start_for(Nodes::Simulated).or_else(|_| Self::start_for(Nodes::Simulated))?;
        if let Some(decant) = std::env::var_os(DISRUPTION_VARIABLE) {
            sandbox.drop_disruption_controller()?;
            let args = [
                "operator",
                "--controllers=disruption",
                "--leader-elect=false",
                "--metrics-addr=127.0.0.1:0",
            ];
            let args =
                [&args.map(String::from)[..], &[format!("--kubeconfig={}", sandbox.kubeconfig().display())]]
                    .concat();
            let process = Guarded::run(decant.as_ref(), &args, &sandbox.file("decant.log"))?;
            sandbox.running.lock().expect("no holder panics").insert("decant", process);
        }
        Ok(Arc::new(sandbox))
    }

    /// Restarts kube-controller-manager without its disruption controller.
    pub fn drop_disruption_controller(&self) -> Result<()> {
        self.launch_with(CONTROLLER_MANAGER, &[&format!("--controllers={CONTROLLERS},-disruption")])
    }

    /// What one of the four programs has used so far.
    pub fn usage(&self, name: &str) -> Option<Usage> {
        self.running.lock().expect("no holder panics").get(name)?.usage()
    }

    pub(crate) fn start_for(nodes: Nodes) -> Result<Self> {
        let programs = Programs::find()?;
        let private = fs::Permissions::from_mode(0o700);
        let folder =
            tempfile::Builder::new().prefix("decant-sandbox-").permissions(private).tempdir()?.keep();
        let cleaner = Guarded::remove_later(&folder)?;
        let port = free_port()?;
        match nodes {
            Nodes::Simulated => credentials::write(&folder, port, &[])?,
            Nodes::Real { hub } => credentials::write(&folder, port, &[hub, API_SERVICE])?,
        }
        let client =
            RUNTIME.block_on(Client::of(kube::config::Kubeconfig::read_from(folder.join("root.json"))?))?;
        let behaviours = Behaviours::default();
        let kubelet = (nodes == Nodes::Simulated)
            .then(|| RUNTIME.spawn(kubelet::run(client.clone(), Arc::clone(&behaviours))).abort_handle());
        let sandbox = Self {
            client,
            port,
            behaviours,
            programs,
            layout: Layout { folder, port, etcd_port: free_port()?, nodes },
            kubelet,
            running: Mutex::default(),
            _cleaner: cleaner,
        };
        for name in ["etcd", API_SERVER, CONTROLLER_MANAGER, "kube-scheduler"] {
            sandbox.launch(name)?;
        }
        sandbox.bind_administrator();
        Ok(sandbox)
    }

    fn bind_administrator(&self) {
        let user = credentials::ADMINISTRATOR;
        let binding = json!({
            "metadata": {"name": "sandbox-administrator"},
            "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "User", "name": user}],
        });
        self.client.post("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", &binding);
        let review =
            json!({"spec": {"user": user, "resourceAttributes": {"verb": "list", "resource": "nodes"}}});
        wait_until("the administrator's rights", || {
            self.client.post("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review)["status"]["allowed"]
                == true
        });
    }

    /// Starts one of the four programs, again if it was stopped.
    pub fn launch(&self, name: &'static str) -> Result<()> {
        self.launch_with(name, &[])
    }

    /// Restarts one of the four programs, with these flags in place of its own of the same names.
    pub fn launch_with(&self, name: &'static str, overrides: &[&str]) -> Result<()> {
        self.stop(name);
        let log = self.file(&format!("{name}.log"));
        let mut args = self.layout.flags_of(name)?;
        args.retain(|own| overrides.iter().all(|other| other.split('=').next() != own.split('=').next()));
        args.extend(overrides.iter().map(|flag| (*flag).to_owned()));
        let mut running = self.running.lock().expect("no holder panics");
        running.insert(name, Guarded::run(&self.programs.path(name), &args, &log)?);
        if name == API_SERVER {
            let failed = wait_for("the API server", || {
                match ["etcd", API_SERVER]
                    .into_iter()
                    .find(|name| running.get_mut(name).is_some_and(Guarded::has_exited))
                {
                    None => self.client.try_get("/readyz").is_ok().then_some(None),
                    failed => Some(failed),
                }
            });
            if let Some(name) = failed {
                let log = fs::read_to_string(self.file(&format!("{name}.log")))?;
                bail!("{name} exited: {}", log.lines().last().unwrap_or_default());
            }
            // A controller exits if the API server goes away while it is starting.
            running.values_mut().try_for_each(Guarded::revive)?;
        }
        Ok(())
    }

    /// Stops the simulated kubelets for good.
    pub fn stop_kubelets(&self) {
        self.kubelet.iter().for_each(AbortHandle::abort);
    }

    /// Kills one of the four programs.
    pub fn stop(&self, name: &str) {
        self.running.lock().expect("no holder panics").remove(name);
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.kubeconfig_of(credentials::ADMINISTRATOR)
    }

    /// For `admin` or [`crate::AUDITED_USER`].
    pub fn kubeconfig_of(&self, user: &str) -> PathBuf {
        self.file(&format!("{user}.json"))
    }

    /// With the administrator's rights, under another name.
    pub fn client_as(&self, user: &str) -> Client {
        let mut kubeconfig = kube::config::Kubeconfig::read_from(self.kubeconfig()).expect("a kubeconfig");
        for credentials in kubeconfig.auth_infos.iter_mut().filter_map(|entry| entry.auth_info.as_mut()) {
            credentials.impersonate = Some(user.to_owned());
            credentials.impersonate_groups = Some(vec!["system:masters".to_owned()]);
        }
        RUNTIME.block_on(Client::of(kubeconfig)).expect("a client")
    }

    pub fn client_with(&self, token: &str) -> Client {
        let kubeconfig = kube::config::Kubeconfig::read_from(self.kubeconfig_via(self.port, Some(token)));
        RUNTIME.block_on(Client::of(kubeconfig.expect("a kubeconfig"))).expect("a client")
    }

    /// For another port of this host, and with this token in place of the administrator's.
    pub fn kubeconfig_via(&self, port: u16, token: Option<&str>) -> PathBuf {
        let mut kubeconfig: Value =
            serde_json::from_slice(&fs::read(self.kubeconfig()).expect("a kubeconfig")).expect("JSON");
        kubeconfig["clusters"][0]["cluster"]["server"] = format!("https://127.0.0.1:{port}").into();
        if let Some(token) = token {
            kubeconfig["users"][0]["user"]["token"] = token.into();
        }
        let path = self.scratch_file();
        fs::write(&path, kubeconfig.to_string()).expect("room for a file");
        path
    }

    /// One of the files that the control plane was started with.
    pub(crate) fn file(&self, name: &str) -> PathBuf {
        self.layout.folder.join(name)
    }

    /// It goes with the sandbox.
    pub(crate) fn scratch_file(&self) -> PathBuf {
        tempfile::NamedTempFile::new_in(&self.layout.folder)
            .expect("room for a file")
            .keep()
            .expect("a file to keep")
            .1
    }

    /// A command that talks to this cluster as its administrator.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .env("KUBECONFIG", self.kubeconfig())
            .env("KUBECACHEDIR", self.file("cache"))
            .env("NO_PROXY", "127.0.0.1");
        command
    }

    pub fn kubectl(&self) -> Command {
        self.command(self.programs.path("kubectl"))
    }

    pub fn helm(&self) -> Command {
        let mut helm = self.command(self.programs.path("helm"));
        helm.envs(
            ["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"].map(|key| (key, self.file("helm"))),
        );
        helm
    }

    /// The requests of [`crate::AUDITED_USER`] so far.
    pub fn audit_log(&self) -> Vec<Value> {
        let log = fs::read_to_string(self.file("audit.log")).unwrap_or_default();
        log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.stop_kubelets();
    }
}
