//! Small images and PDFs.

use deputize::Attachment;

/// One red pixel.
pub(crate) const DOT: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC";

pub(crate) fn dot() -> Attachment {
    Attachment::from_base64("dot.png", DOT).unwrap()
}

/// A PNG whose header says that it is a square of this side.
pub(crate) fn square(side: u32) -> Attachment {
    let mut bytes = dot().bytes().unwrap().to_vec();
    bytes[16..24].copy_from_slice(&[side.to_be_bytes(), side.to_be_bytes()].concat());
    Attachment::new(format!("{side}.png"), bytes).unwrap()
}

pub(crate) fn pdf(pages: usize) -> Attachment {
    let text = format!("%PDF-1.4\n<</Type/Pages>>\n{}%%EOF\n", "<</Type /Page>>\n".repeat(pages));
    Attachment::new("report.pdf", text.into_bytes()).unwrap()
}

pub(crate) fn save(file: &Attachment, folder: &std::path::Path) {
    std::fs::write(folder.join(file.name()), file.bytes().unwrap()).unwrap();
}
