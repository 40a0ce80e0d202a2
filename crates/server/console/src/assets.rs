//! Static files. Their URLs include a hash, so browsers can cache them forever.

use std::sync::LazyLock;

use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::IntoResponse;
use tfleet_types::{Digest, Problem};

use crate::failure::Answer;
use crate::visitor::Path;

const FILES: [(&str, &str, &str); 3] = [
    ("console.css", "text/css; charset=utf-8", include_str!("../assets/console.css")),
    ("console.js", "text/javascript; charset=utf-8", include_str!("../assets/console.js")),
    ("icon.svg", "image/svg+xml", include_str!("../assets/icon.svg")),
];

static VERSION: LazyLock<String> =
    LazyLock::new(|| Digest::of(FILES.map(|(.., text)| text).concat()).to_string());

pub(crate) fn url(name: &str) -> String {
    format!("/ui/assets/{name}?v={:.16}", *VERSION)
}

pub(crate) async fn serve(Path(name): Path<String>) -> Answer {
    let file = FILES.into_iter().find(|(own, ..)| *own == name);
    let (_, kind, text) = file.ok_or_else(|| Problem::not_found("there is no such file"))?;
    Ok(([(CONTENT_TYPE, kind), (CACHE_CONTROL, "public, max-age=31536000, immutable")], text)
        .into_response())
}
