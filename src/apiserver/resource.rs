//! The API's collections, and their URLs.

/// A collection in the API.
#[derive(Clone, Copy, Debug)]
pub struct Resource {
    prefix: &'static str,
    pub plural: &'static str,
}

impl Resource {
    pub const fn core(plural: &'static str) -> Self {
        Self { prefix: "/api/v1", plural }
    }

    pub const fn new(prefix: &'static str, plural: &'static str) -> Self {
        Self { prefix, plural }
    }

    pub const NAMESPACES: Self = Self::core("namespaces");
    pub const SERVICES: Self = Self::core("services");
    pub const PODS: Self = Self::core("pods");
    pub const SECRETS: Self = Self::core("secrets");
    pub const EVENTS: Self = Self::core("events");
    pub const DEPLOYMENTS: Self = Self::new("/apis/apps/v1", "deployments");
    pub const POLICIES: Self = Self::new("/apis/networking.k8s.io/v1", "networkpolicies");
    pub const ENDPOINT_SLICES: Self = Self::new("/apis/discovery.k8s.io/v1", "endpointslices");
    pub const WEBHOOK_CONFIGURATIONS: [Self; 2] = [
        Self::new("/apis/admissionregistration.k8s.io/v1", "validatingwebhookconfigurations"),
        Self::new("/apis/admissionregistration.k8s.io/v1", "mutatingwebhookconfigurations"),
    ];

    pub fn group(self) -> &'static str {
        self.prefix
            .strip_prefix("/apis/")
            .and_then(|rest| rest.split('/').next())
            .unwrap_or_default()
    }

    /// The collection in one namespace or in all.
    pub fn path(self, namespace: Option<&str>) -> String {
        let scope =
            namespace.map(|name| format!("/namespaces/{}", escape(name))).unwrap_or_default();
        format!("{}{scope}/{}", self.prefix, self.plural)
    }

    pub fn item(self, namespace: Option<&str>, name: &str) -> String {
        format!("{}/{}", self.path(namespace), escape(name))
    }
}

pub fn with_query(path: &str, query: &str) -> String {
    format!("{path}{}{query}", if path.contains('?') { '&' } else { '?' })
}

/// Namespaces come from reviews, which anyone can forge, so nothing goes into a URL as it is.
pub fn escape(text: &str) -> percent_encoding::PercentEncode<'_> {
    const RESERVED: &percent_encoding::AsciiSet = &percent_encoding::NON_ALPHANUMERIC.remove(b'-');
    percent_encoding::utf8_percent_encode(text, RESERVED)
}
