//! One node: its configuration, and the namespaces in which `node.sh` starts its programs.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::cgroups::Cgroups;
use super::network::{HUB, Host, POD_RANGE};
use super::programs::NodePrograms;
use super::web_app::{IMAGE_PREFIX, sample_image};
use crate::Scene;
use crate::process::Guarded;
use crate::scene::POOL;

/// The machine-wide settings that a kubelet would write, and with `protectKernelDefaults` only checks.
const SYSCTLS: [(&str, u32); 6] = [
    ("kernel/keys/root_maxbytes", 25_000_000),
    ("kernel/keys/root_maxkeys", 1_000_000),
    ("kernel/panic", 10),
    ("kernel/panic_on_oops", 1),
    ("vm/overcommit_memory", 1),
    ("vm/panic_on_oom", 0),
];

/// Joins the node's cgroups before its cgroup namespace is made, so that no two kubelets share a `kubepods`.
const ENTER: &str = r#"
    set -eu
    for cgroup in "$@"; do echo $$ >"$cgroup/cgroup.procs"; done
    cd "$NODE_FOLDER"
    exec nsenter --net="$NETWORK" unshare --mount --pid --uts --ipc --cgroup --kill-child --mount-proc sh node.sh
"#;

/// What all the nodes of a cluster have in common.
pub(super) struct NodeTemplate<'a> {
    pub scene: &'a Scene,
    pub programs: &'a NodePrograms,
    pub cgroups: &'a Cgroups,
    /// A folder of OCI archives, each named after its image.
    pub images: &'a Path,
}

pub(super) struct Node {
    pub name: String,
    /// `None` while it is down.
    process: Option<Guarded>,
    arguments: Vec<String>,
    folder: PathBuf,
}

impl Node {
    pub fn has_exited(&mut self) -> bool {
        self.process.as_mut().is_none_or(Guarded::has_exited)
    }

    /// Kills its kubelet, its runtime and every container, and starts them with a new boot ID. Its files stay.
    pub fn boot(&mut self) -> Result<()> {
        self.process = None;
        let boot_id = self.folder.join("sysctls/kernel/random/boot_id");
        fs::create_dir_all(boot_id.parent().context("a folder")?)?;
        fs::write(boot_id, format!("{:032x}\n", fastrand::u128(..)))?;
        self.process =
            Some(Guarded::run(Path::new("env"), &self.arguments, &self.folder.join("var/log/node.log"))?);
        Ok(())
    }

    /// Where one of its own files is, for a process outside it.
    pub fn file(&self, path: &str) -> Option<PathBuf> {
        // Only the enclosure's own processes show here.
        let mut processes = fs::read_dir("/proc").ok()?.flatten().map(|process| process.path());
        let is_its_first = |process: &PathBuf| {
            fs::read(process.join("cmdline")).is_ok_and(|line| line == b"sh\0node.sh\0")
                && fs::read_link(process.join("cwd")).is_ok_and(|folder| folder == self.folder)
        };
        Some(processes.find(is_its_first)?.join("root").join(path.trim_start_matches('/')))
    }

    /// The last lines of one of its logs.
    pub fn log(&self, name: &str) -> String {
        let text = fs::read_to_string(self.folder.join("var/log").join(name)).unwrap_or_default();
        let lines: Vec<_> = text.lines().collect();
        lines[lines.len().saturating_sub(20)..].join("\n")
    }
}

impl NodeTemplate<'_> {
    pub fn start(&self, host: &Host, taints: Value) -> Result<Node> {
        let folder = self.scene.sandbox.file(&host.name);
        self.fill_folder(&folder, host, taints)?;
        let cgroups = self.cgroups.child(&host.name);
        cgroups.create(1)?;

        let kubernetes = self.programs.kubernetes.display();
        let debian = self.programs.debian.display();
        let libraries = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
        let mut arguments = vec![
            "--ignore-environment".to_owned(),
            format!("PATH={kubernetes}:{debian}/usr/bin:{debian}/usr/sbin:/usr/bin:/usr/sbin:/bin:/sbin"),
            format!("LD_LIBRARY_PATH={debian}/usr/{libraries}:{debian}/{libraries}"),
            "TMPDIR=/var/tmp".to_owned(),
            format!("NODE_NAME={}", host.name),
            format!("NODE_ADDRESS={}", host.address()),
            format!("NODE_LABELS={POOL}={}", self.scene.name),
            format!("NODE_FOLDER={}", folder.display()),
            format!("NETWORK={}", host.namespace().display()),
            format!("POD_RANGE={POD_RANGE}"),
            format!("HIERARCHIES={}", Vec::from_iter(cgroups.hierarchies()).join(" ")),
            format!("IMAGES={}", self.images.display()),
            format!("IMAGE_PREFIX={IMAGE_PREFIX}"),
        ];
        arguments.extend(["sh", "-c", ENTER, "node"].map(String::from));
        arguments.extend(cgroups.directories().map(|directory| directory.display().to_string()));
        let mut node = Node { name: host.name.clone(), process: None, arguments, folder };
        node.boot()?;
        Ok(node)
    }

    fn fill_folder(&self, folder: &Path, host: &Host, taints: Value) -> Result<()> {
        let write = |name: &str, text: String| -> Result<()> {
            let path = folder.join(name);
            fs::create_dir_all(path.parent().context("a folder")?)?;
            Ok(fs::write(path, text)?)
        };
        for place in ["var/lib", "var/log", "var/tmp"] {
            fs::create_dir_all(folder.join(place))?;
        }
        for (name, value) in SYSCTLS {
            write(&format!("sysctls/{name}"), format!("{value}\n"))?;
        }
        let kubeconfig = fs::read_to_string(self.scene.sandbox.kubeconfig_of(crate::credentials::ROOT))?;
        write("kubeconfig.json", kubeconfig.replace("127.0.0.1", HUB))?;
        write("machine-id", format!("{:032x}\n", host.number))?;
        write("kubelet.json", kubelet_config(taints).to_string())?;
        write("cni/pods.conflist", cni_config(host).to_string())?;
        write("containerd.toml", self.containerd_config(folder))?;
        write("node.sh", include_str!("node.sh").to_owned())
    }

    fn containerd_config(&self, folder: &Path) -> String {
        let unused_snapshotters =
            ["aufs", "btrfs", "devmapper", "zfs"].map(|name| format!("io.containerd.snapshotter.v1.{name}"));
        // This one writes to /opt.
        let disabled = [&unused_snapshotters[..], &["io.containerd.internal.v1.opt".to_owned()]].concat();
        format!(
            r#"version = 2
            disabled_plugins = {disabled:?}

            [plugins."io.containerd.grpc.v1.cri"]
            sandbox_image = {pause:?}
            disable_apparmor = true
            restrict_oom_score_adj = true

            [plugins."io.containerd.grpc.v1.cri".cni]
            bin_dir = {plugins:?}
            conf_dir = {networks:?}"#,
            pause = sample_image(),
            plugins = self.programs.debian.join("usr/lib/cni"),
            networks = folder.join("cni"),
        )
    }
}

/// Its timings are the defaults, since they are what is being tested.
fn kubelet_config(taints: Value) -> Value {
    json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "registerWithTaints": taints,
        // Only the enclosure can reach it.
        "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
        "authorization": {"mode": "AlwaysAllow"},
        // It shares a kernel, a disk and swap with a machine that is not its own.
        "cgroupDriver": "cgroupfs",
        "protectKernelDefaults": true,
        "failSwapOn": false,
        "oomScoreAdj": 0,
        "evictionHard": {"memory.available": "1Mi"},
        "imageGCHighThresholdPercent": 100,
        "localStorageCapacityIsolation": false,
        "makeIPTablesUtilChains": false,
        "resolvConf": "",
        "volumePluginDir": "/var/lib/kubelet/volume-plugins",
    })
}

fn cni_config(host: &Host) -> Value {
    let addresses = json!({"type": "host-local", "subnet": host.pod_range()});
    let bridge = json!({"type": "bridge", "isDefaultGateway": true, "hairpinMode": true, "ipam": addresses});
    json!({"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]})
}
