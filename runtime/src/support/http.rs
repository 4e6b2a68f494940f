//! The HTTP client for a server that the host has named.

use std::time::Duration;

use reqwest::redirect::Policy;
use url::Url;

use crate::support::access::is_loopback;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REDIRECTS: usize = 5;

/// It follows only a redirect that keeps the request and the origin, since another could carry a key away.
pub(crate) fn client_for(url: &Url) -> reqwest::Result<reqwest::Client> {
    let origin = url.origin();
    let redirects = Policy::custom(move |next| {
        let keeps_request = matches!(next.status().as_u16(), 307 | 308);
        if keeps_request && next.url().origin() == origin && next.previous().len() <= MAX_REDIRECTS
        {
            next.follow()
        } else {
            next.stop()
        }
    });
    let mut client =
        reqwest::Client::builder().redirect(redirects).connect_timeout(CONNECT_TIMEOUT);
    if is_loopback(url) {
        client = client.no_proxy();
    }
    if url.scheme() == "http" {
        client = client.tls_certs_only([]); // Loading them is slow.
    }
    client.build()
}
