//! Pushes an image to a registry, with the login that `docker login` or `podman login` has stored.

use std::fmt;
use std::net::IpAddr;

use anyhow::{Context, Result, bail, ensure};
use docker_credential::{CredentialRetrievalError, DockerCredential};
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference, RegistryOperation};

use super::{Image, VERSION};

pub(super) struct Destination {
    reference: Reference,
    login: RegistryAuth,
}

impl Destination {
    /// `registry` is a host, with any path.
    pub fn under(registry: &str) -> Result<Self> {
        let reference = reference(registry)?;
        Ok(Self { login: stored_login(reference.resolve_registry())?, reference })
    }

    pub fn push(&self, image: &Image) -> Result<()> {
        let Self { reference, login } = self;
        #[allow(deprecated, reason = "ring is the provider that kube already brings")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let protocol =
            if is_loopback(reference.registry()) { ClientProtocol::Http } else { ClientProtocol::Https };
        let client = Client::try_from(ClientConfig { protocol, ..ClientConfig::default() })?;
        let pushed = tokio::runtime::Runtime::new()?.block_on(async {
            client.auth(reference, login, RegistryOperation::Push).await?;
            for blob in [&image.layer, &image.config] {
                client.push_blob(reference, blob.bytes.clone(), &blob.digest()).await?;
            }
            // As it is, so that its digest is the archive's.
            let manifest = &image.manifest;
            client.push_manifest_raw(reference, manifest.bytes.clone(), manifest.media_type.parse()?).await?;
            anyhow::Ok(())
        });
        pushed.with_context(|| format!("cannot push {self}"))
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.reference.fmt(f)
    }
}

fn reference(registry: &str) -> Result<Reference> {
    let name = format!("{}/decant:{VERSION}", registry.trim_end_matches('/'));
    let reference: Reference = name.parse().with_context(|| format!("{name} is not an image's name"))?;
    // A name with no host would stand for an account on Docker Hub.
    ensure!(name.starts_with(reference.registry()), "{registry} does not begin with a registry's host");
    Ok(reference)
}

/// As Docker does, such a registry is reached without TLS.
fn is_loopback(registry: &str) -> bool {
    let host = registry.rsplit_once(':').map_or(registry, |(host, _)| host);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

fn stored_login(registry: &str) -> Result<RegistryAuth> {
    use CredentialRetrievalError::{ConfigNotFound, ConfigReadError, NoCredentialConfigured};
    let stored = docker_credential::get_credential(registry)
        .or_else(|_| docker_credential::get_podman_credential(registry));
    match stored {
        Ok(DockerCredential::UsernamePassword(user, password)) => Ok(RegistryAuth::Basic(user, password)),
        Ok(DockerCredential::IdentityToken(_)) => {
            bail!("the login for {registry} is an identity token; log in with a user name and a password")
        }
        Err(ConfigNotFound | ConfigReadError | NoCredentialConfigured) => Ok(RegistryAuth::Anonymous),
        // Its own message quotes what a helper printed.
        Err(_) => bail!("the stored login for {registry} cannot be read; log in again"),
    }
}

#[cfg(test)]
mod tests {
    use decant_sandbox::Registry;

    use super::*;
    use crate::image::NON_ROOT;

    #[test]
    fn a_real_registry_takes_the_image_with_a_login_and_stores_it_under_its_tag() {
        let registry = Registry::start().unwrap();
        let image = Image::of("decant", b"the program".to_vec(), NON_ROOT).unwrap();
        let reference = reference(&format!("{}/team/", registry.address)).unwrap();

        let anonymous = Destination { reference: reference.clone(), login: RegistryAuth::Anonymous };
        assert!(format!("{:#}", anonymous.push(&image).unwrap_err()).contains("401"));
        let login = RegistryAuth::Basic(Registry::USER.to_owned(), Registry::PASSWORD.to_owned());
        Destination { reference, login }.push(&image).unwrap();

        assert_eq!(registry.digest_of("team/decant", VERSION), image.manifest.digest());
        assert_eq!(registry.blob(&image.layer.sha256), image.layer.bytes);
    }

    #[test]
    fn a_name_with_no_host_is_refused() {
        for registry in ["", "team", "https://registry.example", "registry.example/Team"] {
            assert!(reference(registry).is_err(), "{registry}");
        }
    }
}
