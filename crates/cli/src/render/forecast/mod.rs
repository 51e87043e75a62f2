//! A forecast for a terminal, a ticket and a browser. All three take their sentences from `words`.

pub mod html;
pub mod markdown;
pub mod text;
mod timeline;
mod words;
mod workloads;

#[cfg(test)]
mod tests;
