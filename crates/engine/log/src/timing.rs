//! Measures init steps and resource operations, from the timestamps in the engine's events.

use std::collections::HashMap;

use tfleet_types::{EventHook, Span, StageName, Timestamp, limits, shorten};

const INIT_STEPS: [&str; 3] = ["backend", "modules", "provider plugins"];

/// What a [`Span`] measures, before its stage is known.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Work {
    action: String,
    source: String,
    resource: String,
}

#[derive(Default)]
pub struct Stopwatch {
    running: HashMap<Work, Timestamp>,
    init_step: Option<Work>,
    latest: Option<Timestamp>,
    ended: Vec<(Work, Timestamp, Timestamp, bool)>,
}

impl Stopwatch {
    pub fn record(&mut self, at: Timestamp, kind: &str, message: &str, hook: &EventHook) {
        self.latest = Some(at);
        // Match the message text, since only one of the engines gives init steps a message code.
        if let Some(rest) = message.trim_start().strip_prefix("Initializing ")
            && let Some(step) = INIT_STEPS.iter().find(|&step| rest.contains(step))
        {
            self.end_init_step(false);
            let work = Work {
                action: "initialize".into(),
                source: String::new(),
                resource: (*step).into(),
            };
            self.running.insert(work.clone(), at);
            self.init_step = Some(work);
        }
        let (action, edge) = match kind.split_once('_') {
            Some(("apply", edge)) => (hook.action.as_str(), edge),
            Some((family @ ("provision" | "refresh"), edge)) => (family, edge),
            _ => return,
        };
        let work = Work {
            action: shorten(action, 100),
            source: shorten(&hook.resource.implied_provider, 100),
            resource: shorten(&hook.resource.addr, 500),
        };
        match edge {
            "start" if self.running.len() < limits::SPANS => drop(self.running.insert(work, at)),
            "complete" | "errored" => self.end(work, at, edge == "errored"),
            _ => {}
        }
    }

    fn end(&mut self, work: Work, at: Timestamp, failed: bool) {
        if let Some(start) = self.running.remove(&work).filter(|_| self.ended.len() < limits::SPANS)
        {
            self.ended.push((work, start, at.max(start), failed));
        }
    }

    fn end_init_step(&mut self, failed: bool) {
        if let Some((step, at)) = self.init_step.take().zip(self.latest) {
            self.end(step, at, failed);
        }
    }

    /// Returns the spans. Work that began and never ended is dropped.
    pub fn finish(mut self, stage: StageName, failed: bool) -> Vec<Span> {
        self.end_init_step(failed);
        let span = |(Work { action, source, resource }, start, end, failed)| Span {
            stage,
            action,
            source,
            resource,
            start,
            end,
            failed,
        };
        self.ended.into_iter().map(span).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn events_pair_by_action_and_resource_and_no_span_is_negative() {
        let mut watch = Stopwatch::default();
        for (at, kind, action, address) in [
            (10, "apply_start", "delete", "a.x"),
            (11, "apply_start", "create", "a.x"),
            (12, "provision_start", "", "a.x"),
            (13, "apply_start", "create", "a.never_ends"),
            (14, "refresh_complete", "", "a.never_began"),
            (15, "provision_errored", "", "a.x"),
            (16, "apply_errored", "create", "a.x"),
            (9, "apply_complete", "delete", "a.x"),
        ] {
            let hook =
                json!({"action": action, "resource": {"addr": address, "implied_provider": "a"}});
            watch.record(
                Timestamp::from_millis(at),
                kind,
                "",
                &serde_json::from_value(hook).unwrap(),
            );
        }
        let spans = watch.finish(StageName::Apply, true);
        let told: Vec<_> = spans
            .iter()
            .map(|it| (&*it.action, it.end.since(it.start).as_millis(), it.failed))
            .collect();
        assert_eq!(told, [("provision", 3, true), ("create", 5, true), ("delete", 0, false)]);
    }
}
