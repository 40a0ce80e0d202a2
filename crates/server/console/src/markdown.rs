//! Renders a template's README. Raw HTML is shown as text, and images are not fetched.

use maud::{Markup, PreEscaped, Render, html};
use pulldown_cmark::{Event, Options, Parser, Tag};

pub(crate) fn markdown(text: &str) -> Markup {
    let (mut out, mut open) = (String::new(), Vec::new());
    let options = Options::ENABLE_TABLES | Options::ENABLE_YAML_STYLE_METADATA_BLOCKS;
    for event in Parser::new_ext(text, options) {
        match event {
            Event::Start(tag) => {
                let (element, attributes) = element_for(&tag);
                out.extend(["<", element, &attributes, ">"]);
                open.push(element);
            }
            Event::End(_) => {
                out.extend(open.pop().into_iter().flat_map(|element| ["</", element, ">"]))
            }
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                (*text).render_to(&mut out)
            }
            Event::Code(text) => html! { code { (&*text) } }.render_to(&mut out),
            Event::HardBreak => out.push_str("<br>"),
            _ => out.push('\n'),
        }
    }
    PreEscaped(out)
}

fn element_for(tag: &Tag<'_>) -> (&'static str, String) {
    let element = match tag {
        Tag::Link { dest_url, .. }
            if dest_url.starts_with("https://") || dest_url.starts_with("http://") =>
        {
            return ("a", format!(r#" rel="noreferrer" href="{}""#, (**dest_url).render().0));
        }
        Tag::MetadataBlock(_) => return ("div", " hidden".into()),
        Tag::Paragraph | Tag::HtmlBlock => "p",
        Tag::Heading { .. } => "h3",
        Tag::BlockQuote(_) => "blockquote",
        Tag::CodeBlock(_) => "pre",
        Tag::List(None) => "ul",
        Tag::List(Some(_)) => "ol",
        Tag::Item => "li",
        Tag::Table(_) => "table",
        Tag::TableHead | Tag::TableRow => "tr",
        Tag::TableCell => "td",
        Tag::Emphasis => "em",
        Tag::Strong => "strong",
        _ => "span",
    };
    (element, String::new())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_web_links_and_our_own_elements_get_through() {
        let shown = markdown("# <i>\n[a](javascript:x) [b](<https://x/\"y>) ![c](https://x) `<`");
        let expected = "<h3>&lt;i&gt;</h3><p><span>a</span> <a rel=\"noreferrer\" \
            href=\"https://x/&quot;y\">b</a> <span>c</span> <code>&lt;</code></p>";
        assert_eq!(shown.0, expected);
    }
}
