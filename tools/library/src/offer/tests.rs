// SPDX-License-Identifier: MIT

use super::*;

const BYTES: &str = "uint8";

/// As its peer sees it.
fn end(operator: &str, lent: Option<&str>) -> Offer {
    let operator = (!operator.is_empty()).then(|| operator.into());
    let mut offer = Offer::new(operator.as_ref(), None, lent.map(Into::into).as_ref()).unwrap();
    offer.choose_element(None);
    let received = Offer::decode(&offer.encode());
    assert_eq!(received, offer);
    received
}

fn fit(a: Offer, b: Offer) -> bool {
    assert_eq!(a.check(&b).is_ok(), b.check(&a).is_ok());
    a.check(&b).is_ok()
}

#[test]
fn an_operator_that_changes_the_wire_fits_only_itself() {
    let plain = ["", "pass", "reduce", "partition"];
    let all = [&plain[..], &["aes", "compress", "fft"]].concat();
    for (a, b) in all.iter().flat_map(|a| all.iter().map(move |b| (a, b))) {
        let (own, peer) = (end(a, None), end(b, Some("float32")));
        let expected = a == b || (plain.contains(a) && plain.contains(b));
        assert_eq!(fit(own.clone(), peer.clone()), expected, "{a} and {b}");
        if let Err(error) = own.check(&peer) {
            let text = error.to_string();
            assert!(text.contains(a) && text.contains(b), "{text}");
        }
    }
}

#[test]
fn compress_fits_a_plain_buffer_of_bfloat16() {
    for kind in ["bfloat16", "uint16"] {
        assert!(fit(end("compress", None), end("", Some(kind))));
        assert!(!fit(end("compress", Some("float32")), end("", Some(kind))));
        assert!(!fit(end("compress", None), end("aes", Some(kind))));
    }
    assert!(!fit(end("compress", None), end("", Some(BYTES))));
}

#[test]
fn an_end_can_name_its_format_unless_its_scu_decides_that() {
    let named = |operator: Option<&str>, format: &str| {
        Offer::new(
            operator.map(Into::into).as_ref(),
            Some(&format.into()),
            None,
        )
    };
    assert!(fit(named(None, "compress").unwrap(), end("compress", None)));
    assert!(!fit(named(None, "compress").unwrap(), end("", None)));
    assert!(fit(named(Some("filter"), "plain").unwrap(), end("", None)));
    let spelled_out = Offer::new(None, Some(&WireFormat::Of(Operator::Pass)), None);
    assert!(fit(spelled_out.unwrap(), end("", None)));
    assert!(named(Some("aes"), "plain").is_err());
    assert!(named(None, "aes").is_err() && named(None, "").is_err());
}

#[test]
fn keys_are_compared_once_both_are_set() {
    let keyed = |byte| Offer {
        key_check: Some([byte; 32]),
        ..end("aes", None)
    };
    assert!(fit(keyed(1), keyed(1)) && fit(keyed(1), end("aes", None)));
    assert!(!fit(keyed(1), keyed(2)));
}

#[test]
fn an_operator_takes_only_values_of_its_buffers_type() {
    for (sender, kind, operator, lent, expected) in [
        ("", "float32", "reduce", "float32", true),
        ("", BYTES, "reduce", "float32", true),
        ("", "int32", "reduce", BYTES, true),
        ("", "float32", "reduce", BYTES, false),
        ("", "uint16", "reduce", "uint16", false),
        ("compress", "float32", "reduce", "uint16", true),
        ("", "int32", "reduce", "float32", false),
        ("", "float64", "reduce", "float64", false),
        ("compress", "float32", "compress", "float32", true),
        ("compress", "float32", "compress", "float64", false),
        ("", "int32", "pass", "float64", true),
    ] {
        let outcome = end(operator, Some(lent)).check_arrival(&end(sender, None), &kind.into());
        assert_eq!(outcome.is_ok(), expected, "{kind} to {operator} on {lent}");
    }
}

#[test]
fn reduce_follows_its_register_where_the_buffer_leaves_a_doubt() {
    for (lent, register, expected) in [
        (BYTES, Element::F32, Some(Element::F32)),
        ("uint16", Element::Bf16, Some(Element::Bf16)),
        ("uint16", Element::F32, None),
        ("int32", Element::F32, Some(Element::I32)),
    ] {
        let mut offer = end("reduce", Some(lent));
        offer.choose_element(Some(register as u64));
        assert_eq!(offer.element_for(&end("", None)), expected, "{lent}");
    }
}
