//! The HTTP client for a server that the host has named.

use std::time::Duration;

use url::Url;

use crate::support::access::is_loopback;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) fn client_for(url: &Url) -> reqwest::Result<reqwest::Client> {
    // A redirect could carry a key to another host.
    let mut client = reqwest::Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT);
    if is_loopback(url) {
        client = client.no_proxy();
    }
    if url.scheme() == "http" {
        client = client.tls_certs_only([]); // Loading them is slow.
    }
    client.build()
}
