pub(super) mod carried;
pub(super) mod growth;
pub(super) mod recreate;
