//! The keys, tokens and kubeconfigs of a sandbox.

use std::fs;
use std::path::Path;

use anyhow::Result;
use serde_json::json;

/// A user with no permissions of its own, whose requests go to the audit log.
pub const AUDITED_USER: &str = "audited";

/// The control plane's own user, and that of the tests' client. RBAC is never asked about it.
pub(crate) const ROOT: &str = "root";
/// Whoever runs Decant or kubectl. It has its rights through RBAC, as a person does.
pub(crate) const ADMINISTRATOR: &str = "admin";

/// The API server's certificate is for loopback and these other addresses.
pub(crate) fn write(folder: &Path, port: u16, addresses: &[&str]) -> Result<()> {
    let names: Vec<_> = ["127.0.0.1"].iter().chain(addresses).map(|address| address.to_string()).collect();
    let server = rcgen::generate_simple_self_signed(names)?;
    fs::write(folder.join("server.crt"), server.cert.pem())?;
    fs::write(folder.join("server.key"), server.signing_key.serialize_pem())?;
    let mut authority = rcgen::CertificateParams::default();
    authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    fs::write(folder.join("clients.crt"), authority.self_signed(&rcgen::KeyPair::generate()?)?.pem())?;
    let accounts = rcgen::KeyPair::generate()?;
    fs::write(folder.join("accounts.key"), accounts.serialize_pem())?;
    fs::write(folder.join("accounts.pub"), accounts.public_key_pem())?;
    let mut tokens = String::new();
    for (user, group) in [(ROOT, "system:masters"), (ADMINISTRATOR, "sandbox"), (AUDITED_USER, "sandbox")] {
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
