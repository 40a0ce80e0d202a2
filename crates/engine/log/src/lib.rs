//! A job's log: the lines that people read, with secrets masked, and how long each step took.

pub mod mask;

mod timing;

use std::borrow::Cow;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use serde_json::Value;
use tfleet_types::{
    LogKind, MaskedValues, Problem, Secret, Span, StageName, Step, limits, split_at_most,
};

use crate::mask::{Masks, PublicText, Source, SplitSecret, sensitive_in_state};
use crate::timing::Stopwatch;

type Sink = dyn Fn(LogKind, &str, Option<Step>) + Send + Sync;

/// A job's log. The sink receives single lines of bounded length, with secrets masked
/// and terminal codes removed.
#[derive(Clone)]
pub struct Log {
    sink: Arc<Sink>,
    masks: Arc<RwLock<Masks>>,
    pub stopwatch: Arc<Mutex<Stopwatch>>,
}

impl Log {
    pub fn new(sink: impl Fn(LogKind, &str, Option<Step>) + Send + Sync + 'static) -> Self {
        Self { sink: Arc::new(sink), masks: Arc::default(), stopwatch: Arc::default() }
    }

    /// Takes the timings of the events logged since the last call, and assigns them to `stage`.
    pub fn take_spans(&self, stage: StageName, failed: bool) -> Vec<Span> {
        std::mem::take(&mut *self.stopwatch.lock()).finish(stage, failed)
    }

    pub fn info(&self, text: &str) {
        self.write(LogKind::Info, text);
    }

    pub fn write(&self, kind: LogKind, text: &str) {
        self.write_clean(kind, &self.clean(text));
    }

    /// Writes text that [`Log::clean`] or [`Log::clean_after`] has already masked.
    pub fn write_clean(&self, kind: LogKind, text: &str) {
        for mut line in text.split('\n') {
            loop {
                let (piece, rest) = split_at_most(line, limits::LOG_LINE_BYTES);
                (self.sink)(kind, piece, None);
                if rest.is_empty() {
                    break;
                }
                line = rest;
            }
        }
    }

    /// Masks secrets in `problem`, so that anyone who may read the log may see it.
    pub fn redact(&self, problem: Problem) -> Problem {
        problem.map_text(|text| self.clean(text))
    }

    /// Masks `secret` from here on.
    pub fn hide(&self, secret: &Secret) {
        self.mask([&Value::from(secret.expose())]);
    }

    /// Whether any part of `value` would be masked.
    pub fn hides(&self, value: &Value) -> bool {
        match value {
            Value::Array(items) => items.iter().any(|item| self.hides(item)),
            Value::Object(members) => members.values().any(|member| self.hides(member)),
            Value::String(text) => self.hides_text(text),
            other => self.hides_text(&other.to_string()),
        }
    }

    /// Whether any part of `text` would be masked.
    pub fn hides_text(&self, text: &str) -> bool {
        let masks = self.masks.read();
        masks.are_in(text) || masks.are_in(&without_codes(text, &masks))
    }

    /// The values in `state` of which any part would be masked.
    pub fn masked_values(&self, state: &[u8]) -> MaskedValues {
        if self.masks.read().is_empty() {
            return MaskedValues::default();
        }
        MaskedValues::find(&String::from_utf8_lossy(state), |text| self.hides_text(text))
    }

    /// Masks values that the job was given.
    pub fn mask<'a>(&self, secrets: impl IntoIterator<Item = &'a Value>) {
        self.masks.write().add(secrets, Source::Given);
    }

    /// Masks values that the engine has marked as sensitive.
    pub fn mask_marked<'a>(&self, secrets: impl IntoIterator<Item = &'a Value>) {
        self.masks.write().add(secrets, Source::Marked);
    }

    pub fn mask_state(&self, state: impl std::io::Read) {
        self.mask_marked(&sensitive_in_state(state));
    }

    pub fn exempt(&self, public: PublicText) {
        self.masks.write().exempt(public);
    }

    /// Masks secrets in an address's instance keys. The engines allow any value as a key unless
    /// they know that it is sensitive.
    pub fn clean_address(&self, address: &str) -> String {
        self.masks.read().apply_to_keys(&address.replace(char::is_control, ""))
    }

    /// As [`Log::clean`], for a line that starts with an address.
    pub fn clean_after(&self, address: &str, rest: &str) -> String {
        self.clean_address(address) + &self.clean(rest)
    }

    /// `text` as the log would show it.
    pub fn clean(&self, text: &str) -> String {
        if text.contains('\n') {
            return self.clean_next(&mut SplitSecret::default(), text);
        }
        let masks = self.masks.read();
        masks.apply(&without_codes(text, &masks))
    }

    /// As [`Log::clean`], for the next line of a program's output. A secret may span several lines.
    pub fn clean_next(&self, cut: &mut SplitSecret, text: &str) -> String {
        let masks = self.masks.read();
        let plain = without_codes(text, &masks);
        let lines: Vec<_> = plain.split('\n').map(|line| masks.apply_after(cut, line)).collect();
        lines.join("\n")
    }

    /// Writes a line about a step on one resource. `text` must already be masked.
    pub fn write_step(&self, text: &str, mut step: Step) {
        step.id.take_if(|id| self.clean(id) != *id);
        step.address = self.clean_address(&step.address);
        (self.sink)(LogKind::Info, split_at_most(text, limits::LOG_LINE_BYTES).0, Some(step));
    }
}

/// Strips terminal codes, since a colour code inside a secret would defeat the masks. Masks first,
/// since a secret may itself contain a code.
fn without_codes<'a>(text: &'a str, masks: &Masks) -> Cow<'a, str> {
    let is_code = |c: char| c.is_control() && !matches!(c, '\n' | '\t');
    if !text.contains(is_code) {
        return text.into();
    }
    anstream::adapter::strip_str(&masks.apply(text)).to_string().replace(is_code, "").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn logged(text: &str) -> Vec<String> {
        let lines = Arc::new(Mutex::new(Vec::new()));
        let sink = Arc::clone(&lines);
        let log = Log::new(move |_, line, _| sink.lock().push(line.to_owned()));
        log.mask([&Value::from("hunter2")]);
        log.info(text);
        lines.lock().clone()
    }

    #[test]
    fn terminal_codes_neither_pass_nor_hide_a_secret() {
        assert_eq!(logged("\x1b]0;title\x07hun\x1b[31mter2\r\nnext"), ["***", "next"]);
    }

    #[test]
    fn secret_across_the_cut_of_a_long_line_is_masked() {
        let filler = "x".repeat(limits::LOG_LINE_BYTES - 3);
        assert_eq!(
            logged(&format!("{filler}hunter2 end")),
            [format!("{filler}***"), " end".into()]
        );
    }
}
