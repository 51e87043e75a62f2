//! Picks out requests by their method and path.

use http::{Method, Uri};

/// The requests with one method whose path ends in given segments, such as `/eviction`.
/// A `*` stands for any one segment, as in `/pods/*`.
#[derive(Clone, Debug)]
pub struct Requests {
    method: Method,
    is_watch: bool,
    path_end: String,
    absent_parameter: Option<String>,
}

impl Requests {
    /// Gets and lists, but not watches.
    pub fn get(path_end: &str) -> Self {
        Self::new(Method::GET, path_end)
    }

    pub fn watch(path_end: &str) -> Self {
        Self { is_watch: true, ..Self::new(Method::GET, path_end) }
    }

    pub fn post(path_end: &str) -> Self {
        Self::new(Method::POST, path_end)
    }

    pub fn patch(path_end: &str) -> Self {
        Self::new(Method::PATCH, path_end)
    }

    fn new(method: Method, path_end: &str) -> Self {
        Self { method, is_watch: false, path_end: path_end.to_owned(), absent_parameter: None }
    }

    /// Only those whose query lacks this parameter.
    pub fn without(self, parameter: &str) -> Self {
        Self { absent_parameter: Some(parameter.to_owned()), ..self }
    }

    pub(super) fn include(&self, method: &Method, uri: &Uri) -> bool {
        if self.absent_parameter.as_ref().is_some_and(|name| has_parameter(uri, name)) {
            return false;
        }
        self.method == method && self.is_watch == is_watch(uri) && self.matches_path(uri.path())
    }

    fn matches_path(&self, path: &str) -> bool {
        let mut segments = path.rsplit('/');
        let mut wanted = self.path_end.trim_start_matches('/').rsplit('/');
        wanted.all(|wanted| segments.next().is_some_and(|segment| wanted == "*" || wanted == segment))
    }
}

pub(super) fn is_watch(uri: &Uri) -> bool {
    has_parameter(uri, "watch")
}

fn has_parameter(uri: &Uri, name: &str) -> bool {
    let mut pairs = uri.query().unwrap_or_default().split('&');
    pairs.any(|pair| pair.split('=').next() == Some(name))
}
