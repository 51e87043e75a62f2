//! Custom resources of the kinds that a user names.

use std::fmt;
use std::str::FromStr;

use decant_model::objects::group_of;
use serde_json::Value;

use crate::api::{Api, ApiError, collection_path};
use crate::wire::Page;

/// As kubectl takes it: `Certificate.cert-manager.io` or `certificates.cert-manager.io`.
#[derive(Clone, Debug)]
pub struct CustomKind {
    name: String,
    group: String,
}

impl FromStr for CustomKind {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_plain = text
            .split('.')
            .all(|part| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'));
        let (name, group) = text
            .split_once('.')
            .filter(|_| is_plain)
            .ok_or("expected KIND.GROUP, such as Certificate.cert-manager.io")?;
        Ok(Self { name: name.to_lowercase(), group: group.to_lowercase() })
    }
}

impl fmt::Display for CustomKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.name, self.group)
    }
}

impl CustomKind {
    /// A dump has no discovery, so the plural is guessed.
    pub(crate) fn names(&self, api_version: &str, kind: &str) -> bool {
        let kind = kind.to_lowercase();
        let plurals = [format!("{kind}s"), format!("{kind}es"), format!("{}ies", kind.trim_end_matches('y'))];
        group_of(api_version) == self.group && (self.name == kind || plurals.contains(&self.name))
    }

    /// Every object of the kind, or `None` if the server has no such kind.
    pub async fn list(&self, api: &Api) -> Result<Option<Vec<Value>>, ApiError> {
        let group = api.get_if_present(&format!("/apis/{}", self.group)).await?;
        for version in
            group["versions"].as_array().into_iter().flatten().filter_map(|it| it["groupVersion"].as_str())
        {
            let discovery = api.get_if_present(&format!("/apis/{version}")).await?;
            let is_it = |it: &&Value| {
                ["name", "kind"]
                    .iter()
                    .any(|field| it[field].as_str().is_some_and(|it| it.eq_ignore_ascii_case(&self.name)))
            };
            let mut names = discovery["resources"]
                .as_array()
                .into_iter()
                .flatten()
                .filter(is_it)
                .filter_map(|it| it["name"].as_str());
            let Some(resource) = names.find(|name| !name.contains('/')) else { continue };
            let mut objects = Vec::new();
            let on_page = |json: &str| {
                let Page::<Value> { metadata, items } = serde_json::from_str(json)?;
                objects.extend(items);
                Ok(metadata)
            };
            api.pages(&format!("{}?", collection_path(version, resource, "")), on_page).await?;
            return Ok(Some(objects));
        }
        Ok(None)
    }
}
