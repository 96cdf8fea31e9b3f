//! Keeps a series' own `tenant_id` apart from the one that Thanos puts on every series of an uploaded block.

use crate::LabelSet;
use crate::block::Block;

const OWN_NAME: &str = "tenant_id";
const UPLOADED_NAME: &str = "tenantstore_exported_tenant_id";

/// Gives one label another name.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Rename<'a> {
    from: &'static str,
    pub(super) to: &'static str,
    /// A label with this value keeps its name.
    except: Option<&'a str>,
}

impl<'a> Rename<'a> {
    /// Undoes [`Self::for_upload`].
    pub(crate) const BACK: Self = Self { from: UPLOADED_NAME, to: OWN_NAME, except: None };

    pub(crate) fn for_upload(tenant: &'a str) -> Self {
        Self { from: OWN_NAME, to: UPLOADED_NAME, except: Some(tenant) }
    }

    pub(crate) fn changes(self, block: &Block) -> bool {
        let mut found = false;
        // A block whose labels cannot be listed gives no series either.
        _ = block.label_values(self.from, |value| found |= Some(value) != self.except);
        found
    }

    pub(crate) fn apply(self, labels: &mut LabelSet) {
        if labels.get(self.from).is_some_and(|value| Some(value) != self.except) {
            *labels =
                labels.iter().map(|(name, value)| (if name == self.from { self.to } else { name }, value)).collect();
        }
    }
}
