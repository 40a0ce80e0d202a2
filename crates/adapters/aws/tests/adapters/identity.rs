use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::{
    KeyPair as _, ParsedPublicKey, RSA_PKCS1_1024_8192_SHA256_FOR_LEGACY_USE_ONLY, RSA_PKCS1_SHA256,
};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tfleet_aws::InstanceIdentity;
use tfleet_ports::Attestor;

const KEYS: &str =
    include_str!("../../../../../infra/modules/compute-providers/ec2/identity-keys.json");

#[test]
fn document_names_its_instance_only_under_the_key_that_signed_it() {
    let pair = KeyPair::generate(KeySize::Rsa2048).unwrap();
    let document = r#"{"region": "us-east-1", "instanceId": "i-1"}"#;
    let mut signature = vec![0; pair.public_modulus_len()];
    pair.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), document.as_bytes(), &mut signature)
        .unwrap();
    let proof = |text: &str| format!("{}~{}", STANDARD.encode(text), STANDARD.encode(&signature));

    let public_key = STANDARD.encode(pair.public_key().as_der().unwrap().as_ref());
    let identity = InstanceIdentity { public_key };
    assert_eq!(identity.machine(&proof(document)).unwrap().as_str(), "i-1");
    for forged in [&proof(&document.replace("i-1", "i-2")), "", "~", "?~?"] {
        assert_eq!(identity.machine(forged), None);
    }

    let keys: std::collections::BTreeMap<String, String> = serde_json::from_str(KEYS).unwrap();
    for (region, public_key) in keys {
        let der = STANDARD.decode(&public_key).unwrap();
        ParsedPublicKey::new(&RSA_PKCS1_1024_8192_SHA256_FOR_LEGACY_USE_ONLY, der).expect(&region);
        assert_eq!(InstanceIdentity { public_key }.machine(&proof(document)), None);
    }
}
