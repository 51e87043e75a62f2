//! The program that `cargo xtask fuzz` runs. An input may be refused, but must not cause a panic or a hang.

#![no_main]

mod dumps;
mod marks;
mod values;

use std::sync::LazyLock;

/// libFuzzer owns the command line, so the parser is named in the environment.
static PARSER: LazyLock<String> = LazyLock::new(|| std::env::var("DECANT_FUZZ").unwrap_or_default());

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let text = String::from_utf8_lossy(input);
    match PARSER.as_str() {
        "dumps" => dumps::read_and_use(input),
        "marks" => marks::read_and_use(&text),
        "selectors" => values::selector(&text),
        "quantities" => values::quantity(&text),
        "durations" => values::duration(&text),
        other => panic!("DECANT_FUZZ names no parser: {other:?}"),
    }
});
