//! Masks a job's results and limits their size before they are sent.

use bytes::Bytes;
use tfleet_log::Log;
use tfleet_types::{Problem, Results, json_texts, limits};

use crate::Result;

/// Anyone who may read the job's log sees its results, so they must hide everything the log does.
pub(crate) fn mask(results: &mut Results, log: &Log) {
    // An output is hidden whole, so that no program takes `***` for its value.
    for output in results.outputs.values_mut() {
        let json = output.value.as_ref().map_or("", |json| json.get());
        if json_texts(json).any(|text| log.hides_text(&text)) {
            (output.value, output.sensitive) = (None, true);
        }
    }
    let Results { resources, replacements, planned, graph, timings, .. } = results;
    let mut addresses: Vec<_> = resources.iter_mut().map(|it| &mut it.address).collect();
    addresses.extend(planned.iter_mut().map(|it| &mut it.address));
    addresses.extend(timings.iter_mut().map(|it| &mut it.resource));
    for component in graph.iter_mut().flat_map(|graph| &mut graph.resources) {
        addresses.extend([&mut component.address, &mut component.module_path]);
    }
    for replacement in replacements {
        addresses.push(&mut replacement.address);
        // An attribute path may contain a map key, which could be a secret.
        replacement.paths.iter_mut().for_each(|path| *path = log.clean(path));
    }
    addresses.into_iter().for_each(|address| *address = log.clean_address(address));
}

/// Records which values the console must hide in a state that the job read or wrote.
pub(crate) fn note_state(results: &mut Results, state: &[u8], log: &Log) {
    results.masked_values.get_or_insert_default().merge(log.masked_values(state));
}

/// Serialises `results`, dropping the least important parts until they fit the size limit.
pub(crate) fn within_limit(mut results: Results) -> Result<Bytes> {
    let cuts: [fn(&mut Results); 10] = [
        |results| results.timings.retain(|span| span.action != "refresh"),
        |results| results.timings.retain(|span| span.action.is_empty()),
        |results| results.masked_values = None,
        |results| results.edges.clear(),
        |results| results.replacements.clear(),
        |results| results.planned.truncate(limits::DRIFTED_RESOURCES),
        |results| results.graph = None,
        |results| {
            results.outputs.retain(|_, o| o.value.as_ref().is_none_or(|v| v.get().len() < 1 << 20))
        },
        |results| results.resources.clear(),
        |results| results.outputs.clear(),
    ];
    let mut cuts = cuts.into_iter();
    loop {
        let json =
            serde_json::to_vec(&results).map_err(|error| Problem::failed(error.to_string()))?;
        match cuts.next().filter(|_| json.len() as u64 > limits::RESULTS_BYTES) {
            Some(cut) => cut(&mut results),
            None => return Ok(json.into()),
        }
        results.truncated = true;
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn huge_output_is_left_out_and_the_rest_is_kept() {
        let results = json!({
            "outputs": {
                "huge": {"value": "x".repeat(limits::RESULTS_BYTES as usize), "sensitive": false},
                "small": {"value": 1, "sensitive": false},
            },
            "resources": [{"address": "a.b", "type": "a", "name": "b"}],
        });
        let json = within_limit(serde_json::from_str(&results.to_string()).unwrap()).unwrap();
        let kept: Results = serde_json::from_slice(&json).unwrap();
        assert_eq!(kept.outputs.keys().collect::<Vec<_>>(), ["small"]);
        assert!(kept.truncated && kept.resources.len() == 1);
    }
}
