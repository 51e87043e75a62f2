//! The flags of the control plane's four programs.

use std::net::TcpListener;
use std::path::PathBuf;

use anyhow::Result;

pub(crate) const API_SERVER: &str = "kube-apiserver";
pub(crate) const CONTROLLER_MANAGER: &str = "kube-controller-manager";
/// Tests make their own VolumeAttachments.
pub(crate) const CONTROLLERS: &str = "*,-persistentvolume-attach-detach-controller";
pub(crate) const SERVICE_RANGE: &str = "10.96.0.0/16";
/// The address of the `kubernetes` Service.
pub(crate) const API_SERVICE: &str = "10.96.0.1";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Nodes {
    Simulated,
    /// They reach the API server at this address.
    Real {
        hub: &'static str,
    },
}

pub(crate) struct Layout {
    pub folder: PathBuf,
    pub port: u16,
    pub etcd_port: u16,
    pub nodes: Nodes,
}

impl Layout {
    pub fn flags_of(&self, program: &str) -> Result<Vec<String>> {
        let lines = match program {
            "etcd" => self.etcd()?,
            API_SERVER => self.api_server(),
            CONTROLLER_MANAGER => self.controller_manager(),
            _ => self.controller(),
        };
        Ok(lines
            .lines()
            .map(str::trim)
            .filter(|flag| !flag.is_empty())
            .map(|flag| format!("--{flag}"))
            .collect())
    }

    fn etcd(&self) -> Result<String> {
        let folder = self.folder.display();
        let url = format!("http://127.0.0.1:{}", self.etcd_port);
        let peer_port = free_port()?;
        Ok(format!(
            "data-dir={folder}/etcd
            listen-client-urls={url}
            advertise-client-urls={url}
            listen-peer-urls=http://127.0.0.1:{peer_port}
            unsafe-no-fsync
            quota-backend-bytes=8000000000"
        ))
    }

    fn api_server(&self) -> String {
        let Self { port, etcd_port, .. } = self;
        let folder = self.folder.display();
        let for_nodes = match self.nodes {
            Nodes::Simulated => "bind-address=127.0.0.1
                advertise-address=127.0.0.1
                endpoint-reconciler-type=none
                disable-admission-plugins=ServiceAccount,TaintNodesByCondition"
                .to_owned(),
            // Its network namespace has no route out, so it can listen on every address there.
            Nodes::Real { hub } => format!(
                "bind-address=0.0.0.0
                advertise-address={hub}
                allow-privileged=true
                kubelet-preferred-address-types=InternalIP"
            ),
        };
        format!(
            "{for_nodes}
            etcd-servers=http://127.0.0.1:{etcd_port}
            secure-port={port}
            tls-cert-file={folder}/server.crt
            tls-private-key-file={folder}/server.key
            client-ca-file={folder}/clients.crt
            token-auth-file={folder}/tokens.csv
            authorization-mode=RBAC
            service-account-issuer=https://sandbox.invalid
            service-account-key-file={folder}/accounts.pub
            service-account-signing-key-file={folder}/accounts.key
            service-cluster-ip-range={SERVICE_RANGE}
            enable-admission-plugins=OwnerReferencesPermissionEnforcement
            audit-policy-file={folder}/audit-policy.json
            audit-log-path={folder}/audit.log"
        )
    }

    fn controller_manager(&self) -> String {
        let folder = self.folder.display();
        let for_nodes = match self.nodes {
            // Simulated kubelets send no heartbeats.
            Nodes::Simulated => "node-monitor-grace-period=24h
                pvclaimbinder-sync-period=1s
                horizontal-pod-autoscaler-sync-period=1s"
                .to_owned(),
            Nodes::Real { .. } => format!("root-ca-file={folder}/server.crt"),
        };
        let common = self.controller();
        format!(
            "{common}
            {for_nodes}
            controllers={CONTROLLERS}
            flex-volume-plugin-dir={folder}/volume-plugins"
        )
    }

    fn controller(&self) -> String {
        let folder = self.folder.display();
        let rate_limit = match self.nodes {
            Nodes::Simulated => "kube-api-qps=1000\nkube-api-burst=2000",
            // The default is part of what an endpoint's removal waits for.
            Nodes::Real { .. } => "",
        };
        format!(
            "kubeconfig={folder}/root.json
            leader-elect=false
            secure-port=0
            {rate_limit}"
        )
    }
}

pub(crate) fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}
