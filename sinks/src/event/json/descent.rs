//! The full parser, which reads any body by recursive descent.

use jiter::{Jiter, JiterError, Peek};

use super::{DEPTH_MAX, Folding, Parser, Span, ValueKind, fold};
use crate::event::allowance::DecodeError;

pub(super) enum ParseError {
    Syntax(JiterError),
    TooDeep,
    TooLarge,
}

impl From<JiterError> for ParseError {
    fn from(error: JiterError) -> Self {
        Self::Syntax(error)
    }
}

impl Parser {
    pub(super) fn parse_in_full(
        &mut self,
        body: &[u8],
        folding: Folding,
    ) -> Result<(), DecodeError> {
        self.nodes.clear();
        self.unescaped.clear();
        // Python writes NaN and Infinity, and a double can hold them.
        let mut jiter =
            Jiter::with_tape(body, std::mem::take(&mut self.jiter_tape)).with_allow_inf_nan();
        let parsed = self.document(&mut jiter, body, folding);
        self.jiter_tape = jiter.into_tape();
        Err(DecodeError::Invalid(match parsed {
            Ok(Peek::Object) => return Ok(()),
            Ok(_) => "the body is JSON but not an object; send one object for each event".into(),
            Err(ParseError::TooLarge) => return Err(DecodeError::TooLarge),
            Err(ParseError::TooDeep) => {
                format!("the JSON is nested more than {DEPTH_MAX} levels deep")
            }
            Err(ParseError::Syntax(error)) => format!(
                "the body is not valid JSON: {} at byte {}",
                error.error_type,
                error.index + 1
            ),
        }))
    }

    /// Returns what kind of value the body is.
    fn document(
        &mut self,
        jiter: &mut Jiter<'_>,
        body: &[u8],
        folding: Folding,
    ) -> Result<Peek, ParseError> {
        let peek = jiter.peek()?;
        if folding == Folding::Everything {
            let start = jiter.current_index() as u32;
            fold::skip(jiter, peek, 0)?;
            let end = jiter.current_index() as u32;
            self.push(ValueKind::Folded, Span::default(), Span { start, end });
        } else {
            self.container_or_scalar(jiter, body, peek, Span::default(), 0)?;
        }
        jiter.finish()?;
        Ok(peek)
    }

    #[inline(always)]
    pub(super) fn container_or_scalar(
        &mut self,
        jiter: &mut Jiter<'_>,
        body: &[u8],
        peek: Peek,
        key: Span,
        depth: usize,
    ) -> Result<(), ParseError> {
        let start = jiter.current_index() as u32;
        let kind = match peek {
            Peek::String => {
                let text = self.span(body, jiter.known_str()?);
                self.push(ValueKind::String, key, text);
                return Ok(());
            }
            Peek::Object | Peek::Array => return self.container(jiter, body, peek, key, depth),
            Peek::Null => jiter.known_null().map(|()| ValueKind::Null)?,
            Peek::True | Peek::False => jiter.known_bool(peek).map(|_| ValueKind::Boolean)?,
            _ => jiter.known_number_bytes(peek).map(|_| ValueKind::Number)?,
        };
        self.push(kind, key, Span { start, end: jiter.current_index() as u32 });
        Ok(())
    }

    fn container(
        &mut self,
        jiter: &mut Jiter<'_>,
        body: &[u8],
        peek: Peek,
        key: Span,
        depth: usize,
    ) -> Result<(), ParseError> {
        if depth == DEPTH_MAX {
            return Err(ParseError::TooDeep);
        }
        let (index, start) = (self.nodes.len(), jiter.current_index() as u32);
        let limit = if depth == 0 {
            self.nodes_max
        } else {
            self.nodes_max.min(index + 1 + self.fold_above)
        };
        if peek == Peek::Object {
            self.push(ValueKind::Object, key, Span::default());
            let mut next = jiter.known_object()?.map(|key| self.span(body, key));
            while let Some(key) = next {
                let member = jiter.peek()?;
                self.container_or_scalar(jiter, body, member, key, depth + 1)?;
                if self.nodes.len() > limit {
                    self.fold(jiter, peek, index, depth)?;
                    break;
                }
                next = jiter.next_key()?.map(|key| self.span(body, key));
            }
        } else {
            self.push(ValueKind::Array, key, Span::default());
            let mut next = jiter.known_array()?;
            while let Some(item) = next {
                self.container_or_scalar(jiter, body, item, Span::default(), depth + 1)?;
                if self.nodes.len() > limit {
                    self.fold(jiter, peek, index, depth)?;
                    break;
                }
                next = jiter.array_step()?;
            }
        }
        self.nodes[index].text = Span { start, end: jiter.current_index() as u32 };
        self.nodes[index].end = self.nodes.len() as u32;
        Ok(())
    }

    /// Folds the array or object whose node is at `index`, which has exceeded a limit on nodes.
    /// Fails if that is the limit for the whole body.
    #[cold]
    fn fold(
        &mut self,
        jiter: &mut Jiter<'_>,
        peek: Peek,
        index: usize,
        depth: usize,
    ) -> Result<(), ParseError> {
        if self.nodes.len() > self.nodes_max {
            return Err(ParseError::TooLarge);
        }
        self.nodes.truncate(index + 1);
        self.nodes[index].kind = ValueKind::Folded;
        fold::skip_rest(jiter, peek, depth)
    }
}
