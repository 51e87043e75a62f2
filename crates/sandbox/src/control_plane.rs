//! etcd, kube-apiserver, kube-controller-manager and kube-scheduler, wired together on loopback.

use std::collections::BTreeMap;
use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex};

use anyhow::{Result, bail};
use serde_json::{Value, json};
use tokio::task::AbortHandle;

use crate::kubelet::{self, Behaviours};
use crate::process::{Guarded, Usage};
use crate::programs::Programs;
use crate::{Client, RUNTIME, wait_for};

/// A user with no permissions of its own, whose requests go to the audit log.
pub const AUDITED_USER: &str = "audited";
/// Names a `decant` to run in place of Kubernetes' disruption controller.
pub const DISRUPTION_VARIABLE: &str = "DECANT_SANDBOX_DISRUPTION";
const API_SERVER: &str = "kube-apiserver";
const CONTROLLERS: &str = "*,-persistentvolume-attach-detach-controller";

pub struct Sandbox {
    pub client: Client,
    pub port: u16,
    pub(crate) behaviours: Behaviours,
    programs: Programs,
    folder: PathBuf,
    etcd_port: u16,
    kubelet: AbortHandle,
    running: Mutex<BTreeMap<&'static str, Guarded>>,
    /// Declared last, so that it is dropped after the processes that write to the folder.
    _cleaner: Guarded,
}

impl Sandbox {
    /// One for the whole process, which tests divide into scenes.
    pub fn shared() -> Arc<Self> {
        static SHARED: LazyLock<Arc<Sandbox>> =
            LazyLock::new(|| Sandbox::start().expect("the sandbox starts"));
        Arc::clone(&SHARED)
    }

    pub fn start() -> Result<Arc<Self>> {
        let programs = Programs::find()?;
        // Another process can take a port between our choosing it and its server binding it.
        let sandbox = Self::start_with(programs).or_else(|_| Self::start_with(Programs::find()?))?;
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
            let process = Guarded::run(decant.as_ref(), &args, &sandbox.folder.join("decant.log"))?;
            sandbox.running.lock().expect("no holder panics").insert("decant", process);
        }
        Ok(Arc::new(sandbox))
    }

    /// Restarts kube-controller-manager without its disruption controller.
    pub fn drop_disruption_controller(&self) -> Result<()> {
        self.launch_with("kube-controller-manager", &[&format!("--controllers={CONTROLLERS},-disruption")])
    }

    /// What one of the four programs has used so far.
    pub fn usage(&self, name: &str) -> Option<Usage> {
        self.running.lock().expect("no holder panics").get(name)?.usage()
    }

    fn start_with(programs: Programs) -> Result<Self> {
        let private = fs::Permissions::from_mode(0o700);
        let folder =
            tempfile::Builder::new().prefix("decant-sandbox-").permissions(private).tempdir()?.keep();
        let cleaner = Guarded::remove_later(&folder)?;
        let (port, etcd_port) = (free_port()?, free_port()?);
        write_credentials(&folder, port)?;
        let client =
            RUNTIME.block_on(Client::of(kube::config::Kubeconfig::read_from(folder.join("admin.json"))?))?;
        let behaviours = Behaviours::default();
        let kubelet = RUNTIME.spawn(kubelet::run(client.clone(), Arc::clone(&behaviours))).abort_handle();
        let running = Mutex::default();
        let sandbox = Self {
            client,
            port,
            behaviours,
            programs,
            folder,
            etcd_port,
            kubelet,
            running,
            _cleaner: cleaner,
        };
        for name in ["etcd", API_SERVER, "kube-controller-manager", "kube-scheduler"] {
            sandbox.launch(name)?;
        }
        Ok(sandbox)
    }

    /// Starts one of the four programs, again if it was stopped.
    pub fn launch(&self, name: &'static str) -> Result<()> {
        self.launch_with(name, &[])
    }

    /// Restarts one of the four programs, with these flags in place of its own of the same names.
    pub fn launch_with(&self, name: &'static str, overrides: &[&str]) -> Result<()> {
        self.stop(name);
        let log = self.folder.join(format!("{name}.log"));
        let mut args: Vec<_> = self.flags(name)?.lines().map(|flag| format!("--{}", flag.trim())).collect();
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
                let log = fs::read_to_string(self.folder.join(format!("{name}.log")))?;
                bail!("{name} exited: {}", log.lines().last().unwrap_or_default());
            }
            // A controller exits if the API server goes away while it is starting.
            running.values_mut().try_for_each(Guarded::revive)?;
        }
        Ok(())
    }

    /// Stops the simulated kubelets for good.
    pub fn stop_kubelets(&self) {
        self.kubelet.abort();
    }

    /// Kills one of the four programs.
    pub fn stop(&self, name: &str) {
        self.running.lock().expect("no holder panics").remove(name);
    }

    /// One flag a line.
    fn flags(&self, name: &str) -> Result<String> {
        let (folder, port, etcd) =
            (self.folder.display(), self.port, format!("http://127.0.0.1:{}", self.etcd_port));
        let controller = format!(
            "kubeconfig={folder}/admin.json\nleader-elect=false\nsecure-port=0\nkube-api-qps=1000\nkube-api-burst=2000"
        );
        Ok(match name {
            "etcd" => format!(
                "data-dir={folder}/etcd
                listen-client-urls={etcd}
                advertise-client-urls={etcd}
                listen-peer-urls=http://127.0.0.1:{}
                unsafe-no-fsync
                 quota-backend-bytes=8000000000",
                free_port()?
            ),
            API_SERVER => format!(
                "etcd-servers={etcd}
                bind-address=127.0.0.1
                advertise-address=127.0.0.1
                secure-port={port}
                endpoint-reconciler-type=none
                tls-cert-file={folder}/server.crt
                tls-private-key-file={folder}/server.key
                token-auth-file={folder}/tokens.csv
                authorization-mode=RBAC
                service-account-issuer=https://sandbox.invalid
                service-account-key-file={folder}/accounts.pub
                service-account-signing-key-file={folder}/accounts.key
                service-cluster-ip-range=10.96.0.0/16
                disable-admission-plugins=ServiceAccount,TaintNodesByCondition
                enable-admission-plugins=OwnerReferencesPermissionEnforcement
                audit-policy-file={folder}/audit-policy.json
                audit-log-path={folder}/audit.log"
            ),
            // Our kubelets send no heartbeats, and tests make their own VolumeAttachments.
            "kube-controller-manager" => format!(
                "{controller}
                node-monitor-grace-period=24h
                pvclaimbinder-sync-period=1s
                horizontal-pod-autoscaler-sync-period=1s
                controllers={CONTROLLERS}"
            ),
            _ => controller,
        })
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.kubeconfig_of("admin")
    }

    /// For `admin` or [`AUDITED_USER`].
    pub fn kubeconfig_of(&self, user: &str) -> PathBuf {
        self.folder.join(format!("{user}.json"))
    }

    /// For another port of this host, and with this token in place of the administrator's.
    pub(crate) fn kubeconfig_via(&self, port: u16, token: Option<&str>) -> PathBuf {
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
        self.folder.join(name)
    }

    /// It goes with the sandbox.
    pub(crate) fn scratch_file(&self) -> PathBuf {
        tempfile::NamedTempFile::new_in(&self.folder)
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
            .env("KUBECACHEDIR", self.folder.join("cache"))
            .env("NO_PROXY", "127.0.0.1");
        command
    }

    pub fn kubectl(&self) -> Command {
        self.command(self.programs.path("kubectl"))
    }

    pub fn helm(&self) -> Command {
        let mut helm = self.command(self.programs.path("helm"));
        helm.envs(
            ["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"]
                .map(|key| (key, self.folder.join("helm"))),
        );
        helm
    }

    /// The requests of [`AUDITED_USER`] so far.
    pub fn audit_log(&self) -> Vec<Value> {
        let log = fs::read_to_string(self.folder.join("audit.log")).unwrap_or_default();
        log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.stop_kubelets();
    }
}

pub(crate) fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

fn write_credentials(folder: &Path, port: u16) -> Result<()> {
    let server = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    fs::write(folder.join("server.crt"), server.cert.pem())?;
    fs::write(folder.join("server.key"), server.signing_key.serialize_pem())?;
    let accounts = rcgen::KeyPair::generate()?;
    fs::write(folder.join("accounts.key"), accounts.serialize_pem())?;
    fs::write(folder.join("accounts.pub"), accounts.public_key_pem())?;
    let mut tokens = String::new();
    for (user, group) in [("admin", "system:masters"), (AUDITED_USER, "sandbox")] {
        // A fresh key is a handy source of secret randomness.
        let token: String =
            rcgen::KeyPair::generate()?.public_key_raw().iter().map(|byte| format!("{byte:02x}")).collect();
        tokens += &format!("{token},{user},{user},{group}\n");
        let cluster = json!({"server": format!("https://127.0.0.1:{port}"), "certificate-authority": folder.join("server.crt")});
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "sandbox",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": token}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": user}}],
        });
        fs::write(folder.join(format!("{user}.json")), kubeconfig.to_string())?;
    }
    fs::write(folder.join("tokens.csv"), tokens)?;
    let rule = json!({"level": "Metadata", "users": [AUDITED_USER], "omitStages": ["ResponseStarted", "ResponseComplete"]});
    let policy = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [rule]});
    Ok(fs::write(folder.join("audit-policy.json"), policy.to_string())?)
}
