//! `/clusters/{name}/…`: the name is taken off before routing, so every route serves every cluster.

use axum::extract::{OriginalUri, Request, State};
use percent_encoding::percent_decode_str;

use crate::engine::model::Text;
use crate::service::Fleet;

/// An EKS context's name has one, and an OpenShift one's two.
const MAX_SLASHES: usize = 4;

/// In the extensions of a request that names its cluster.
#[derive(Clone)]
pub struct Addressed(pub Text);

pub async fn take_name(State(fleet): State<Fleet>, mut request: Request) -> Request {
    let whole = request.uri().clone();
    let Some(path) = whole.path().strip_prefix("/clusters/") else { return request };
    let (name, rest) = split(path, &fleet.names());
    let query = whole.query().map(|query| format!("?{query}")).unwrap_or_default();
    if let Ok(inner) = format!("/{rest}{query}").parse() {
        *request.uri_mut() = inner;
        request.extensions_mut().insert(Addressed(name));
        request.extensions_mut().insert(OriginalUri(whole));
    }
    request
}

/// A slash in a name is written `%2F`, but people and proxies undo that, so the longest known name is taken.
fn split<'a>(path: &'a str, known: &[Text]) -> (Text, &'a str) {
    let ends = path.match_indices('/').map(|(end, _)| end).chain([path.len()]).take(MAX_SLASHES + 1);
    let cut = |end: usize| (percent_decode_str(&path[..end]).decode_utf8_lossy(), path[end..].trim_start_matches('/'));
    let cuts: Vec<_> = ends.map(cut).collect();
    let found = cuts.iter().rfind(|(name, _)| known.iter().any(|known| **known == **name)).or(cuts.first());
    found.map(|(name, rest)| (name.as_ref().into(), *rest)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_hold_slashes_written_either_way() {
        let known = ["arn:aws:eks:1:cluster/prod".into(), "dev".into()];
        for (path, name, rest) in [
            ("arn:aws:eks:1:cluster%2Fprod/nodes/a", "arn:aws:eks:1:cluster/prod", "nodes/a"),
            ("arn%3Aaws%3Aeks%3A1%3Acluster/prod/api/v1/status", "arn:aws:eks:1:cluster/prod", "api/v1/status"),
            ("dev", "dev", ""),
            ("other/nodes", "other", "nodes"),
        ] {
            assert_eq!(split(path, &known), (name.into(), rest));
        }
    }
}
