//! The names that an operator gives to what it stores. They are frozen: see `docs/stored-formats.md`.

const LABEL_BYTES: usize = 63;

/// A DNS label that resembles the text. A field manager may hold nearly anything.
pub(crate) fn label(text: &str) -> String {
    let plain = text.to_ascii_lowercase().replace(|it: char| !it.is_ascii_alphanumeric(), "-");
    match plain[..plain.len().min(LABEL_BYTES)].trim_matches('-') {
        "" => "unnamed".into(),
        label => label.into(),
    }
}

/// The finalizer of a parent that has no clean-up, but a child that the collector would not take.
pub(crate) fn finalizer(manager: &str) -> String {
    format!("v1.children.becalm.rs/{}", label(manager))
}

/// The default name of the Lease. It includes the plural, since one program may run an operator for
/// each of several kinds.
pub(crate) fn lease(manager: &str, plural: &str) -> String {
    format!("{}.{}", label(manager), label(plural))
}

#[test]
fn the_stored_names_never_change() {
    assert_eq!(finalizer("example.com/Shop"), "v1.children.becalm.rs/example-com-shop");
    assert_eq!(finalizer("é"), "v1.children.becalm.rs/unnamed");
    assert_eq!(lease("shop", "sites"), "shop.sites");
    assert_eq!(lease(&"x".repeat(128), "sites"), format!("{}.sites", "x".repeat(63)));
}
