//! `/help/{code}`: a finding code's section of the manual, served from inside the binary.

use askama::Template;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::{Answer, Page};
use crate::engine::model::Code;

const MANUAL: &str = include_str!("../../../docs/reference/findings.md");

#[derive(Template)]
#[template(path = "help.html")]
struct Help<'a> {
    page: &'a Page,
    code: Code,
    /// From our own manual, and so not escaped.
    html: String,
    findings: String,
}

fn section(code: Code) -> Option<&'static str> {
    let (_, rest) = MANUAL.split_once(&format!("\n## `{code}`"))?;
    rest.split("\n## ").next()
}

/// A link to another code leads to its page. The rest of the manual is not served, so any other link becomes text.
fn with_local_links<'a>(page: &Page) -> impl FnMut(Event<'a>) -> Option<Event<'a>> {
    let mut is_kept = false;
    move |event| match event {
        Event::Start(Tag::Link { link_type, dest_url, title, id }) => {
            let code = dest_url.strip_prefix('#').and_then(|name| name.parse::<Code>().ok());
            is_kept = code.is_some();
            let dest_url = page.item("/help", code?.as_str()).href.into();
            Some(Event::Start(Tag::Link { link_type, dest_url, title, id }))
        }
        Event::End(TagEnd::Link) if !is_kept => None,
        other => Some(other),
    }
}

pub async fn show(page: Page) -> Answer {
    page.render(|page| {
        let (_, name) = page.section_and_name();
        let found = name.parse().ok().and_then(|code| Some((code, section(code)?)));
        let (code, text) =
            found.ok_or_else(|| crate::web::Error::not_found(format!("{name:?} is not a finding code.")))?;
        let mut html = String::new();
        pulldown_cmark::html::push_html(
            &mut html,
            Parser::new_ext(text, Options::ENABLE_TABLES).filter_map(with_local_links(page)),
        );
        Ok(Help { page, code, html, findings: page.link("/findings", &[("code", &name)]) }.render()?)
    })
    .await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_code_is_explained() {
        for code in Code::ALL {
            assert!(section(*code).is_some_and(|text| text.trim().len() > 40), "{code}");
        }
    }
}
