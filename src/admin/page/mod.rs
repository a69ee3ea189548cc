//! The status page's static files. They hold no data, since the page asks the API for it.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

const SCRIPT: &str = "text/javascript; charset=utf-8";

#[rustfmt::skip]
const FILES: [(&str, &str, &str); 12] = [
    ("/", "text/html; charset=utf-8", include_str!("index.html")),
    ("/page.css", "text/css; charset=utf-8", include_str!("page.css")),
    ("/icon.svg", "image/svg+xml", include_str!("icon.svg")),
    ("/address.js", SCRIPT, include_str!("address.js")),
    ("/api.js", SCRIPT, include_str!("api.js")),
    ("/history.js", SCRIPT, include_str!("history.js")),
    ("/page.js", SCRIPT, include_str!("page.js")),
    ("/patch.js", SCRIPT, include_str!("patch.js")),
    ("/status.js", SCRIPT, include_str!("status.js")),
    ("/tenants.js", SCRIPT, include_str!("tenants.js")),
    ("/text.js", SCRIPT, include_str!("text.js")),
    ("/transactions.js", SCRIPT, include_str!("transactions.js")),
];

pub(super) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let add = |routes: Router<S>, (path, kind, text): (&str, &'static str, &'static str)| {
        routes.route(path, get(([(CONTENT_TYPE, kind)], text)))
    };
    FILES.into_iter().fold(Router::new(), add)
}
