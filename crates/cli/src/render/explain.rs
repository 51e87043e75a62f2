//! What the manual says about finding codes.

use decant_rules::finding::Code;

use super::{CAUTION, paint, paragraph, table};

pub fn one(code: Code) -> String {
    let entry = code.entry();
    format!(
        "{}\n\n{}\n{}",
        paint(CAUTION, entry.name),
        paragraph("", entry.cause),
        paragraph("Remedy: ", entry.remedy)
    )
}

pub fn all() -> String {
    let first_sentence =
        |text: &str| text.split(". ").next().unwrap_or(text).trim_end_matches('.').to_owned();
    let rows = Code::ALL.iter().map(|code| vec![code.to_string(), first_sentence(code.entry().cause)]);
    table(&["CODE", "CAUSE"], rows, false)
}
