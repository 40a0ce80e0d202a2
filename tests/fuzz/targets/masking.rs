#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    tfleet_stages::properties::masking(input);
});
