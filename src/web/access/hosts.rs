//! Which `Host` a request may name. Without this, any web page could read a loopback port by rebinding its own name.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;

use crate::web::Error;

pub enum Hosts {
    Any,
    /// These, and loopback's own names.
    Only(Vec<String>),
}

impl Hosts {
    /// `allowed` holds results of [`Self::name`].
    pub fn new(address: SocketAddr, allowed: Vec<String>) -> Self {
        if is_loopback(address.ip()) || !allowed.is_empty() { Self::Only(allowed) } else { Self::Any }
    }

    /// The host of `name` or `name:port`, in the form in which hosts are compared.
    pub fn name(text: &str) -> Result<String, &'static str> {
        let authority = text.parse::<Authority>().ok().filter(|authority| !authority.host().is_empty());
        let authority = authority.filter(|_| !text.contains(['@', '*']));
        let host = authority.as_ref().map(Authority::host).ok_or("write a host name, such as bayplan.example.com")?;
        Ok(host.trim_matches(['[', ']']).trim_end_matches('.').to_ascii_lowercase())
    }

    fn allows(&self, host: &str) -> bool {
        let Self::Only(allowed) = self else { return true };
        Self::name(host)
            .is_ok_and(|name| name == "localhost" || name.parse().is_ok_and(is_loopback) || allowed.contains(&name))
    }

    pub async fn check(State(hosts): State<Arc<Self>>, request: Request, next: Next) -> Result<Response, Error> {
        let headers = request.headers().get_all(header::HOST).iter().map(|host| host.to_str().unwrap_or("?"));
        let named: Vec<&str> = headers.chain(request.uri().authority().map(Authority::as_str)).collect();
        if let Some(foreign) = named.iter().find(|host| !hosts.allows(host)) {
            let message =
                format!("The host {foreign:?} is not allowed. If it is your proxy's, pass it to --allow-host.");
            return Err(Error::new(StatusCode::FORBIDDEN, message));
        }
        Ok(next.run(request).await)
    }
}

pub fn is_loopback(address: IpAddr) -> bool {
    address.to_canonical().is_loopback()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_and_the_named_hosts_pass() {
        let hosts = Hosts::new(([127, 0, 0, 1], 80).into(), vec![Hosts::name("Plan.example:443").unwrap()]);
        for host in ["localhost:8080", "LOCALHOST.", "127.0.0.2", "[::1]:80", "plan.example", "plan.example:8443"] {
            assert!(hosts.allows(host), "{host}");
        }
        for host in ["", "localhost.example", "127.0.0.1.example", "a.example@localhost", "x.plan.example", "0.0.0.0"] {
            assert!(!hosts.allows(host), "{host}");
        }
        assert!(Hosts::new(([0, 0, 0, 0], 80).into(), Vec::new()).allows("any.example"));
    }
}
