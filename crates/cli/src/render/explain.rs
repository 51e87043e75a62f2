//! What the manual says about finding codes.

use decant_rules::finding::Code;

use super::{CAUTION, paint, paragraph};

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
    let width = Code::ALL.iter().map(|code| code.entry().name.len()).max().unwrap_or(0);
    let entries = Code::ALL.iter().map(|code| code.entry());
    entries.map(|it| paragraph(&format!("{:width$}  ", it.name), &first_sentence(it.cause))).collect()
}
