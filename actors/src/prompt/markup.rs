//! Putting text from elsewhere inside our tags, so that it can neither close nor forge one.

use std::borrow::Cow;

/// Text for the body of a tag.
pub(crate) fn body<'a>(text: impl Into<Cow<'a, str>>) -> Cow<'a, str> {
    quick_xml::escape::partial_escape(text)
}

/// Text for an attribute's value.
pub(crate) fn attribute<'a>(text: impl Into<Cow<'a, str>>) -> Cow<'a, str> {
    quick_xml::escape::escape(text)
}
