//! Keeps a series' own `tenant_id` apart from the one that Thanos puts on every series of an uploaded block.

use crate::LabelSet;

const OWN_NAME: &str = "tenant_id";
const UPLOADED_NAME: &str = "tenantstore_exported_tenant_id";

/// Gives one label another name.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Rename<'a> {
    pub(crate) from: &'static str,
    pub(crate) to: &'static str,
    /// A label with this value keeps its name.
    pub(crate) except: Option<&'a str>,
}

impl<'a> Rename<'a> {
    /// Undoes [`Self::for_upload`].
    pub(crate) const BACK: Self = Self { from: UPLOADED_NAME, to: OWN_NAME, except: None };

    pub(crate) fn for_upload(tenant: &'a str) -> Self {
        Self { from: OWN_NAME, to: UPLOADED_NAME, except: Some(tenant) }
    }

    pub(crate) fn apply(self, labels: &mut LabelSet) {
        if labels.get(self.from).is_some_and(|value| Some(value) != self.except) {
            *labels =
                labels.iter().map(|(name, value)| (if name == self.from { self.to } else { name }, value)).collect();
        }
    }
}
