//! A page's text, in time and memory that no page can make large.
//!
//! Parsing HTML and laying it out both cost by how deep each thing lies, and a parser must also
//! reopen every unclosed `<b>` in each new paragraph. So the tree is measured as it grows, and only
//! as much of the page as stays within bounds is laid out.

use html2text::{Element, Handle, RcDom};
use html5ever::tendril::TendrilSink;
use html5ever::tree_builder::TreeBuilderOpts;
use tokio::sync::oneshot;

/// So wide that paragraphs are not wrapped.
const WIDTH: usize = 10_000;
const CHUNK_BYTES: usize = 16 << 10;
const MAX_DEPTH: usize = 256;
const MAX_NODES: usize = 300_000;
/// For the lines of the source times the depth, since each level may indent each line.
const MAX_INDENTS: usize = 16_000_000;

pub(super) async fn to_text(html: String) -> Result<String, String> {
    let (done, text) = oneshot::channel();
    tokio::task::spawn_blocking(move || {
        let text = convert(&html, || done.is_closed());
        let _ = done.send(text);
    });
    text.await.map_err(|_| "its HTML could not be read")?
}

fn convert(html: &str, is_abandoned: impl Fn() -> bool) -> Result<String, String> {
    let (tree, note) = match parse(html, &is_abandoned) {
        Ok(tree) => (tree, ""),
        Err(fitting) => {
            let start = html.get(..fitting).filter(|start| !start.is_empty());
            let tree = start.and_then(|start| parse(start, &is_abandoned).ok());
            let note =
                "[Only the start was read, since the rest is too large or nested too deeply.]\n";
            (tree.ok_or("its HTML is nested too deeply")?, note)
        }
    };
    let layout = html2text::config::plain().raw_mode(true).allow_width_overflow();
    let text = layout.dom_to_render_tree(&tree).and_then(|it| layout.render_to_string(it, WIDTH));
    Ok(format!("{note}{}", text.map_err(|error| error.to_string())?.trim()))
}

/// The tree, or how many bytes of the page stay within bounds.
fn parse(html: &str, is_abandoned: impl Fn() -> bool) -> Result<RcDom, usize> {
    let tree_builder = TreeBuilderOpts { scripting_enabled: false, ..TreeBuilderOpts::default() };
    let options = html5ever::ParseOpts { tree_builder, ..html5ever::ParseOpts::default() };
    let mut parser = html5ever::parse_document(RcDom::default(), options);
    let (mut rest, mut lines) = (html, 0);
    while !rest.is_empty() {
        let (chunk, after) = rest.split_at(rest.floor_char_boundary(CHUNK_BYTES));
        parser.process(chunk.into());
        lines += chunk.matches(['\n', '\r']).count() + chunk.matches("&#").count();
        let (nodes, depth) = measure(&parser.tokenizer.sink.sink.document);
        let indents = (lines + nodes) * depth;
        if depth > MAX_DEPTH || nodes > MAX_NODES || indents > MAX_INDENTS || is_abandoned() {
            return Err(html.len() - rest.len());
        }
        rest = after;
    }
    Ok(parser.finish())
}

/// The number of nodes, and the depth of the deepest.
fn measure(root: &Handle) -> (usize, usize) {
    let (mut waiting, mut nodes, mut deepest) = (vec![(root.clone(), 0)], 0, 0);
    while let Some((node, depth)) = waiting.pop() {
        (nodes, deepest) = (nodes + 1, deepest.max(depth));
        waiting.extend(node.children.borrow().iter().map(|child| (child.clone(), depth + 1)));
        if let Element { template_contents, .. } = &node.data {
            waiting.extend(template_contents.borrow().clone().map(|inside| (inside, depth)));
        }
    }
    (nodes, deepest)
}
