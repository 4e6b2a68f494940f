//! The console's files, which are part of the program. The page itself uses only the API.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header;
use axum::response::Redirect;
use axum::routing::get;

use super::host::Host;

/// No script or style but our own files, no request but to our own server, and no text made into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
    img-src 'self' blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! script {
    ($name:literal) => {
        ($name, "text/javascript; charset=utf-8", include_str!(concat!("../../../console/", $name)))
    };
}

const FILES: &[(&str, &str, &str)] = &[
    ("", "text/html; charset=utf-8", include_str!("../../../console/index.html")),
    ("icon.svg", "image/svg+xml", include_str!("../../../console/icon.svg")),
    ("theme.css", "text/css; charset=utf-8", include_str!("../../../templates/theme.css")),
    ("console.css", "text/css; charset=utf-8", include_str!("../../../console/console.css")),
    script!("api.js"),
    script!("approvals.js"),
    script!("content.js"),
    script!("dom.js"),
    script!("entries.js"),
    script!("history.js"),
    script!("lanes.js"),
    script!("list.js"),
    script!("main.js"),
    script!("panels.js"),
    script!("session.js"),
    script!("thread.js"),
    script!("words.js"),
];

pub(super) fn routes() -> Router<Arc<Host>> {
    // Relative, so that it holds wherever the API is mounted.
    let start = Router::new().route("/console", get(Redirect::temporary("console/")));
    FILES.iter().fold(start, |routes, &(name, kind, text)| {
        let serve = move |State(host): State<Arc<Host>>, request: Request| async move {
            let headers = [(header::CONTENT_TYPE, kind), (header::CONTENT_SECURITY_POLICY, POLICY)];
            host.admit_anyone(&request.into_parts().0).map(|()| (headers, text))
        };
        routes.route(&format!("/console/{name}"), get(serve))
    })
}
