//! Puts interceptors between a source and its channel.

use std::sync::Arc;

use logweir_sinks::BoxError;

use super::{Source, SourceContext};
use crate::Interceptor;

/// A source whose events pass through interceptors, in order.
pub struct Intercepted<S> {
    source: S,
    interceptors: Vec<Arc<dyn Interceptor>>,
}

impl<S: Source> Intercepted<S> {
    /// Wraps a source, which must commit through [`SourceContext::commit`], as the built-in ones do.
    pub fn new(source: S, interceptors: Vec<Arc<dyn Interceptor>>) -> Self {
        Self { source, interceptors }
    }
}

impl<S: Source> Source for Intercepted<S> {
    fn run(self, mut context: SourceContext) -> impl Future<Output = Result<(), BoxError>> + Send {
        let outer = context.interceptors.iter().cloned();
        context.interceptors = self.interceptors.into_iter().chain(outer).collect();
        self.source.run(context)
    }
}
