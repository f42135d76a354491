//! Filters, sorting and paging. All of their state is in the URL.

use std::collections::BTreeSet;

use askama::Template;

use super::{Link, by_name, clip, local_form};
use crate::web::pages::Page;

/// A longer list of choices becomes a text field.
const MAX_CHOICES: usize = 100;

/// The parameters that a form passes on unchanged.
#[derive(Template)]
#[template(
    ext = "html",
    source = r#"{% for (name, value) in self.0 %}<input type="hidden" name="{{ name }}" value="{{ value }}">{% endfor %}"#
)]
pub struct Hidden(Vec<(String, String)>);

#[derive(Template)]
#[template(path = "parts/field.html")]
pub struct Field {
    name: &'static str,
    label: &'static str,
    kind: &'static str,
    value: String,
    /// A text field's example, or the name of choosing nothing.
    hint: &'static str,
    /// Each value, with its label if that differs, and whether it is chosen.
    choices: Vec<(String, Option<&'static str>, bool)>,
}

impl Field {
    pub fn hinted(self, hint: &'static str) -> Self {
        Self { hint, ..self }
    }

    pub fn labelled(mut self, label_of: impl Fn(&str) -> Option<&'static str>) -> Self {
        self.choices.iter_mut().for_each(|(value, label, _)| *label = label_of(value));
        self
    }
}

#[derive(Template)]
#[template(path = "parts/filters.html")]
pub struct Filters {
    action: String,
    fields: Vec<Field>,
    hidden: Hidden,
    /// The filters that only a link can set, each with the address that lifts it.
    chips: Vec<Link>,
    /// Set while a filter is in force.
    pub clear: Option<String>,
}

impl Filters {
    pub fn is_empty(&self) -> bool {
        self.fields.is_empty()
    }

    /// Shows a filter that has no field, while it is in force.
    pub fn showing(mut self, page: &Page, name: &str, describe: impl FnOnce(&str) -> String) -> Self {
        let chip = |value| Link::new(page.with(&[(name, ""), ("page", "")]), clip(&describe(value), 160));
        self.chips.extend(page.params.get(name).map(chip));
        self
    }
}

#[derive(Default, Template)]
#[template(path = "parts/pager.html")]
pub struct Pager {
    pub range: String,
    pub previous: Option<String>,
    pub next: Option<String>,
}

impl Pager {
    /// The items on the page that is asked for; past the end, those on the last page.
    pub fn cut<T>(items: Vec<T>, size: usize, asked: Option<&str>, to: impl Fn(&str) -> String) -> (Vec<T>, Self) {
        let (total, pages) = (items.len(), items.len().div_ceil(size).max(1));
        let number = asked.and_then(|text| text.parse().ok()).unwrap_or(1usize).clamp(1, pages);
        let first = (number - 1) * size;
        let pager = Self {
            range: format!("{}–{} of {total}", first + 1, total.min(first + size)),
            previous: (number > 1).then(|| to(&(number - 1).to_string())),
            next: (number < pages).then(|| to(&(number + 1).to_string())),
        };
        (items.into_iter().skip(first).take(size).collect(), pager)
    }
}

/// A table heading that sorts by its column.
#[derive(Template)]
#[template(path = "parts/column.html")]
pub struct Column {
    label: &'static str,
    class: &'static str,
    href: String,
    order: Option<&'static str>,
}

impl Page {
    pub fn keeping(&self, keep: impl Fn(&str) -> bool) -> Hidden {
        let kept = self.params.pairs().filter(|(name, value)| keep(name) && !value.is_empty());
        Hidden(kept.map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
    }

    pub fn text_field(&self, name: &'static str, label: &'static str, hint: &'static str) -> Field {
        let values = self.params.pairs().filter(|(known, value)| *known == name && !value.is_empty());
        let value = values.map(|(_, value)| value).collect::<Vec<_>>().join(",");
        Field { name, label, kind: "text", value, hint, choices: Vec::new() }
    }

    /// `from` and `to`, holding `shown` or else what was sent.
    pub fn period_fields(&self, shown: Option<[jiff::Timestamp; 2]>) -> Vec<Field> {
        let field = |(at, (name, label)): (usize, (&'static str, &'static str))| {
            let text = self.text_field(name, label, "");
            match shown.map_or_else(|| self.params.time(name), |shown| Ok(shown.get(at).copied())) {
                Ok(time) => Field { kind: "datetime-local", value: time.map(local_form).unwrap_or_default(), ..text },
                // A browser would empty a date field that holds no date.
                Err(_) => text,
            }
        };
        [("from", "From (UTC)"), ("to", "To (UTC)")].into_iter().enumerate().map(field).collect()
    }

    pub fn choice<'a>(&self, name: &'static str, label: &'static str, all: impl IntoIterator<Item = &'a str>) -> Field {
        let field = self.text_field(name, label, "All");
        let mut choices: BTreeSet<&str> = all.into_iter().collect();
        choices.insert(&field.value);
        choices.remove("");
        if choices.len() > MAX_CHOICES {
            return field;
        }
        let choices = by_name(choices, |choice| choice).into_iter();
        let choices = choices.map(|choice| (choice.to_owned(), None, choice == field.value)).collect();
        Field { kind: "select", choices, ..field }
    }

    pub fn pool_choice(&self) -> Field {
        self.choice("pool", "Pool", self.view.nodes.pools().keys().map(|name| name.as_str()))
    }

    pub fn filters(&self, fields: Vec<Field>) -> Filters {
        let is_field = |name: &str| fields.iter().any(|field| field.name == name);
        let is_setting = |name: &str| name == "at" || name == "sort";
        let is_paging = |name: &str| name.ends_with("page") || name == "cursor";
        let is_filtered =
            self.params.pairs().any(|(name, value)| !value.is_empty() && !is_setting(name) && !is_paging(name));
        Filters {
            action: self.url(&self.path, []),
            hidden: self.keeping(|name| !is_field(name) && !is_paging(name)),
            clear: is_filtered.then(|| self.url(&self.path, self.params.pairs().filter(|(name, _)| is_setting(name)))),
            chips: Vec::new(),
            fields,
        }
    }

    /// The page's own form, holding what was sent. Any other parameter that it takes gets a text field, since it may be
    /// the one at fault. Unknown parameters are left out.
    pub fn form_to_correct(&self) -> Filters {
        let route = self.routes.current;
        let mut fields = route.form.map(|form| form(self).fields).unwrap_or_default();
        for name in route.parameters.iter().copied().chain(["at"]).filter(|name| *name != "cursor") {
            if self.params.get(name).is_some() && fields.iter().all(|field| field.name != name) {
                fields.push(self.text_field(name, name, ""));
            }
        }
        Filters { hidden: Hidden(Vec::new()), clear: Some(self.url(&self.path, [])), ..self.filters(fields) }
    }

    pub fn paged<T>(&self, parameter: &str, items: Vec<T>, size: usize) -> (Vec<T>, Pager) {
        Pager::cut(items, size, self.params.get(parameter), |number| self.with(&[(parameter, number)]))
    }

    /// Sorts as `sort` says, or else `usual`: a column's key, after a minus sign for descending order.
    pub fn sort<T, K: Ord>(&self, items: &mut [T], usual: &str, key: impl Fn(&str, &T) -> K) {
        let order = self.params.get("sort").unwrap_or(usual);
        match order.strip_prefix('-') {
            // Items come in order of name, and a stable sort keeps ties so.
            Some("name") => items.reverse(),
            Some(column) => items.sort_by_cached_key(|item| std::cmp::Reverse(key(column, item))),
            None => items.sort_by_cached_key(|item| key(order, item)),
        }
    }

    /// Headings from their label, first order and class. One with no order is plain.
    pub fn columns(&self, usual: &str, columns: &[(&'static str, &str, &'static str)]) -> Vec<Column> {
        let current = self.params.get("sort").unwrap_or(usual);
        let column = |&(label, first, class): &(&'static str, &str, &'static str)| {
            let key = first.trim_start_matches('-');
            let (order, next) = match current.strip_prefix('-') {
                Some(column) if column == key => (Some("descending"), key.to_owned()),
                None if current == key => (Some("ascending"), format!("-{key}")),
                _ => (None, first.to_owned()),
            };
            let href = if key.is_empty() { String::new() } else { self.with(&[("sort", &next), ("page", "")]) };
            Column { label, class, href, order }
        };
        columns.iter().map(column).collect()
    }
}
