//! The environment variables that hold a provider's credentials and options.

use super::location::Provider;
use anyhow::{Result, ensure};
use axum::http::Uri;
use object_store::aws::AmazonS3ConfigKey;
use object_store::azure::AzureConfigKey;
use object_store::gcp::GoogleConfigKey;
use url::Url;

/// A variable whose name holds one of these words is never shown.
const SECRET_WORDS: [&str; 4] = ["KEY", "SECRET", "TOKEN", "PASSWORD"];

/// The operator sets it to `true` if the manifest names a Secret. A pod starts even if that Secret is missing, so that
/// it can take pushes.
const NEEDS_SECRET: &str = "TENANTSTORE_BUCKET_NEEDS_SECRET";

pub(super) fn needs_secret() -> bool {
    std::env::var_os(NEEDS_SECRET).is_some_and(|value| value == "true")
}

/// Whether object_store may put the variable's value into a request. Other programs' variables share its prefixes.
fn is_sent(name: &str) -> bool {
    let key = name.to_ascii_lowercase();
    key.parse::<AmazonS3ConfigKey>().is_ok()
        || key.parse::<AzureConfigKey>().is_ok_and(|key| key != AzureConfigKey::UseFabricEndpoint)
        || key.parse::<GoogleConfigKey>().is_ok_and(|key| key != GoogleConfigKey::ServiceAccountKey)
}

/// Names and values. It has no `Debug`, so that it cannot be logged.
#[derive(Default)]
pub(super) struct Variables(pub(super) Vec<(String, String)>);

impl Variables {
    /// The variables with the prefix of `provider`.
    pub(super) fn of(provider: Provider) -> Self {
        let prefix = match provider {
            Provider::S3 => "AWS_",
            Provider::Google => "GOOGLE_",
            Provider::Azure => "AZURE_",
        };
        let all = std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        Self(all.filter(|(name, _)| name.starts_with(prefix)).collect())
    }

    /// With no variable at all, blocks would go to the provider's own endpoint under the machine's identity.
    pub(super) fn required_if(self, needs_secret: bool) -> Result<Self> {
        ensure!(
            !(needs_secret && self.0.is_empty()),
            "the Secret in bucket.secretName was missing when the store started, or has no variable for this provider; \
             mend it, and restart the pod"
        );
        Ok(self)
    }

    /// object_store panics on a value that does not fit into a header or a URL, which would end the store.
    pub(super) fn check(&self) -> Result<()> {
        for (name, value) in self.0.iter().filter(|(name, _)| is_sent(name)) {
            let ends = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
            let is_pem = name.ends_with("_CERTIFICATE");
            ensure!(
                is_pem || !value.contains(char::is_control),
                "{name} holds a line break or another control character"
            );
            if ends(&["_ENDPOINT", "_URL", "_FULL_URI", "_AUTHORITY_HOST"]) || name.contains("_ENDPOINT_URL") {
                let is_http = name.contains("_PROXY_")
                    || Url::parse(value).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
                        && value.parse::<Uri>().is_ok_and(|uri| uri.scheme().is_some());
                ensure!(is_http, "{name} must be a URL that starts with https:// or http://");
            } else if ends(&["_REGION", "_ACCOUNT_NAME"]) {
                let is_word = !value.is_empty() && value.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
                ensure!(is_word, "{name} must hold only letters, digits, '-' and '_'");
            } else if ends(&["_KEY_ID", "_TOKEN"]) {
                ensure!(value.is_ascii(), "{name} holds a character that is not ASCII");
            }
        }
        Ok(())
    }

    pub(super) fn secrets(&self) -> impl Iterator<Item = &str> {
        let is_secret = |name: &str| SECRET_WORDS.iter().any(|word| name.contains(word));
        self.0.iter().filter(move |(name, value)| is_secret(name) && !value.is_empty()).map(|(_, value)| &**value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_store_that_lacks_its_secret_does_not_fall_back_to_the_machine() {
        let is_usable = |variables, needs_secret| Variables(variables).required_if(needs_secret).is_ok();
        let key = vec![("AWS_ACCESS_KEY_ID".into(), "x".into())];
        assert_eq!([is_usable(vec![], true), is_usable(key, true), is_usable(vec![], false)], [false, true, true]);
    }

    #[test]
    fn a_value_that_cannot_be_sent_is_named_and_not_shown() {
        let check = |name: &str, value: &str| Variables(vec![(name.into(), value.into())]).check();
        for (name, value) in [
            ("AWS_ACCESS_KEY_ID", "hunter2\n"),
            ("AWS_SESSION_TOKEN", "hunter2é"),
            ("AWS_ENDPOINT", "hunter2:9000"),
            ("AWS_ENDPOINT_URL_S3", "http://hunter2/a b"),
            ("AWS_ENDPOINT", ""),
            ("AWS_REGION", "hunter2 west"),
            ("AZURE_STORAGE_ACCOUNT_NAME", "hunter2/"),
        ] {
            let error = check(name, value).unwrap_err().to_string();
            assert!(error.starts_with(name) && !error.contains("hunter2"), "{error}");
        }
        for (name, value) in [
            ("AWS_ENDPOINT", "http://127.0.0.1:9000/"),
            ("AWS_REGION", "eu-west-1"),
            ("AWS_PROXY_URL", "socks5://127.0.0.1:1080"),
            ("AWS_PROXY_CA_CERTIFICATE", "-----BEGIN\n"),
            ("GOOGLE_SERVICE_ACCOUNT_KEY", "{\n}\n"),
        ] {
            check(name, value).unwrap();
        }
    }

    #[test]
    fn a_switch_or_a_variable_of_another_program_is_left_to_object_store() {
        for (name, value) in [
            ("AZURE_USE_FABRIC_ENDPOINT", "true"),
            ("AWS_USE_FIPS_ENDPOINT", "true"),
            ("AWS_USE_DUALSTACK_ENDPOINT", "false"),
            ("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "true"),
            ("AWS_ENDPOINT_URL_DYNAMODB", ""),
            ("AZURE_REGION", "West Europe"),
            ("GOOGLE_CREDENTIALS", "{\n}\n"),
        ] {
            Variables(vec![(name.into(), value.into())]).check().unwrap();
        }
    }
}
