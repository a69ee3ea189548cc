//! The status page's static files. They hold no data, since the page asks the API for it.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

#[rustfmt::skip]
const FILES: [(&str, &str, &str); 6] = [
    ("/", "text/html; charset=utf-8", include_str!("index.html")),
    ("/page.css", "text/css; charset=utf-8", include_str!("page.css")),
    ("/page.js", "text/javascript; charset=utf-8", include_str!("page.js")),
    ("/views.js", "text/javascript; charset=utf-8", include_str!("views.js")),
    ("/text.js", "text/javascript; charset=utf-8", include_str!("text.js")),
    ("/icon.svg", "image/svg+xml", include_str!("icon.svg")),
];

pub(super) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let add = |routes: Router<S>, (path, kind, text): (&str, &'static str, &'static str)| {
        routes.route(path, get(([(CONTENT_TYPE, kind)], text)))
    };
    FILES.into_iter().fold(Router::new(), add)
}
