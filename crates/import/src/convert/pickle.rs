//! Reads a pickle as data. Nothing is run: the few classes that Planetoid's files name are only
//! recorded, and any other is refused. Values refer to each other by index, so that the memo shares
//! them, and no nesting or cycle can cause recursion. Memory is proportional to the file.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use vrgnn_store::npy::Npy;
use vrgnn_store::wording::quoted;

use super::sparse::Members;

/// An index into [`Pickle::values`].
pub type Ref = usize;

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Reconstruct,
    FromBuffer,
    Array,
    Dtype,
    CsrMatrix,
    DefaultDict,
    List,
}

enum Value<'a> {
    /// `None`, or a float: nothing that is read has one.
    Other,
    Integer(i64),
    /// Text or bytes, which Python 2 does not tell apart.
    Bytes(&'a [u8]),
    Class(Class),
    /// A list or a tuple.
    Sequence(Vec<Ref>),
    /// Keys and values in turn.
    Dictionary(Vec<Ref>),
    Object {
        class: Class,
        arguments: Ref,
        state: Option<Ref>,
    },
}

pub struct Pickle<'a> {
    file: &'a str,
    values: Vec<Value<'a>>,
    pub root: Ref,
}

impl<'a> Pickle<'a> {
    pub fn parse(file: &'a str, bytes: &'a [u8]) -> Result<Self> {
        let mut machine = Machine {
            input: bytes,
            values: Vec::new(),
            stack: Vec::new(),
            marks: Vec::new(),
            memo: HashMap::new(),
        };
        let root = machine.run().with_context(|| {
            format!(
                "{file} is not a Planetoid pickle; copy it again (at byte {})",
                bytes.len() - machine.input.len()
            )
        })?;
        Ok(Pickle { file, values: machine.values, root })
    }

    fn expected(&self, kind: &str) -> anyhow::Error {
        anyhow::anyhow!(
            "{} does not hold {kind} where Planetoid's files do; copy it again",
            self.file
        )
    }

    pub fn index(&self, value: Ref) -> Result<usize> {
        match self.values[value] {
            Value::Integer(integer @ 0..) => Ok(integer as usize),
            _ => Err(self.expected("a whole number")),
        }
    }

    pub fn sequence(&self, value: Ref) -> Result<&[Ref]> {
        let Value::Sequence(items) = &self.values[value] else {
            return Err(self.expected("a list"));
        };
        Ok(items)
    }

    pub fn dictionary(&self, value: Ref) -> Result<&[[Ref; 2]]> {
        let Value::Dictionary(items) = &self.values[value] else {
            return Err(self.expected("a dictionary"));
        };
        Ok(items.as_chunks().0)
    }

    fn bytes(&self, value: Ref) -> Result<&'a [u8]> {
        let Value::Bytes(bytes) = self.values[value] else { return Err(self.expected("a string")) };
        Ok(bytes)
    }

    fn shape(&self, value: Ref) -> Result<Vec<usize>> {
        self.sequence(value)?.iter().map(|&side| self.index(side)).collect()
    }

    pub fn array(&self, value: Ref) -> Result<Npy<'a>> {
        let parts = match self.values[value] {
            Value::Object { class: Class::Reconstruct, state: Some(state), .. } => {
                match *self.sequence(state)? {
                    [_, shape, dtype, is_fortran, data] => {
                        Some((shape, dtype, self.index(is_fortran)? == 1, data))
                    }
                    _ => None,
                }
            }
            Value::Object { class: Class::FromBuffer, arguments, .. } => {
                match *self.sequence(arguments)? {
                    [data, dtype, shape, order] => {
                        Some((shape, dtype, self.bytes(order)? == b"F", data))
                    }
                    _ => None,
                }
            }
            _ => None,
        };
        let (shape, dtype, is_fortran, data) = parts.ok_or_else(|| self.expected("an array"))?;
        let Value::Object { class: Class::Dtype, arguments, state: Some(state) } =
            self.values[dtype]
        else {
            return Err(self.expected("a number type"));
        };
        let ([kind, ..], [_, order, ..]) = (self.sequence(arguments)?, self.sequence(state)?)
        else {
            return Err(self.expected("a number type"));
        };
        let dtype =
            String::from_utf8_lossy(&[self.bytes(*order)?, self.bytes(*kind)?].concat()).parse();
        let (dtype, data) = (dtype.map_err(|_| self.expected("a number type"))?, self.bytes(data)?);
        Npy::from_parts(
            self.file.into(),
            dtype,
            self.shape(shape)?,
            is_fortran,
            data,
            data.len() as u64,
        )
    }

    /// The root as a matrix in compressed rows, if it is one.
    pub fn sparse_matrix(&self) -> Option<SparseMatrix<'_, 'a>> {
        let Value::Object { class: Class::CsrMatrix, state: Some(state), .. } =
            self.values[self.root]
        else {
            return None;
        };
        Some(SparseMatrix { pickle: self, state })
    }
}

pub struct SparseMatrix<'p, 'a> {
    pickle: &'p Pickle<'a>,
    state: Ref,
}

impl SparseMatrix<'_, '_> {
    fn attribute(&self, name: &str) -> Result<Ref> {
        let is_named =
            |[key, _]: &&[Ref; 2]| self.pickle.bytes(*key).is_ok_and(|key| key == name.as_bytes());
        let found = self.pickle.dictionary(self.state)?.iter().find(is_named);
        found.map(|&[_, value]| value).ok_or_else(|| self.pickle.expected(&format!("`{name}`")))
    }

    pub fn shape(&self) -> Result<[usize; 2]> {
        self.pickle
            .shape(self.attribute("_shape")?)?
            .try_into()
            .map_err(|_| self.pickle.expected("a matrix"))
    }
}

impl Members for SparseMatrix<'_, '_> {
    fn member(&mut self, name: &str) -> Result<Npy<'_>> {
        self.pickle.array(self.attribute(name)?)
    }
}

/// The opcodes of protocols 2 to 5 that such files use, by the names of Python's `pickletools`.
mod opcode {
    macro_rules! opcodes {
        ($($name:ident = $byte:literal),* $(,)?) => { $(pub const $name: u8 = $byte;)* };
    }
    opcodes! {
        PROTO = 0x80, FRAME = 0x95, STOP = b'.', MARK = b'(', GLOBAL = b'c', STACK_GLOBAL = 0x93,
        REDUCE = b'R', NEWOBJ = 0x81, BUILD = b'b', NONE = b'N', NEWTRUE = 0x88, NEWFALSE = 0x89,
        BININT = b'J', BININT1 = b'K', BININT2 = b'M', LONG1 = 0x8A, BINFLOAT = b'G',
        BINSTRING = b'T', SHORT_BINSTRING = b'U', BINUNICODE = b'X', SHORT_BINUNICODE = 0x8C,
        BINBYTES = b'B', SHORT_BINBYTES = b'C', BINBYTES8 = 0x8E, BYTEARRAY8 = 0x96,
        EMPTY_TUPLE = b')', TUPLE = b't', TUPLE1 = 0x85, TUPLE3 = 0x87, EMPTY_LIST = b']', APPEND = b'a',
        APPENDS = b'e', EMPTY_DICT = b'}', SETITEM = b's', SETITEMS = b'u',
        BINPUT = b'q', LONG_BINPUT = b'r', MEMOIZE = 0x94, BINGET = b'h', LONG_BINGET = b'j',
    }
}

struct Machine<'a> {
    input: &'a [u8],
    values: Vec<Value<'a>>,
    stack: Vec<Ref>,
    /// Heights of the stack.
    marks: Vec<usize>,
    memo: HashMap<u64, Ref>,
}

impl<'a> Machine<'a> {
    fn run(&mut self) -> Result<Ref> {
        loop {
            match self.number(1)? as u8 {
                opcode::STOP => return self.top(),
                code => {
                    if let Some(value) = self.make(code)? {
                        self.stack.push(self.values.len());
                        self.values.push(value);
                    } else {
                        self.change(code)?;
                    }
                }
            }
        }
    }

    /// The value that an opcode makes, if it is one that makes a value.
    fn make(&mut self, code: u8) -> Result<Option<Value<'a>>> {
        use opcode::*;
        Ok(Some(match code {
            NONE => Value::Other,
            BINFLOAT => self.take(8).map(|_| Value::Other)?,
            NEWTRUE | NEWFALSE => Value::Integer((code == NEWTRUE).into()),
            BININT => Value::Integer((self.number(4)? as i32).into()),
            BININT1 => Value::Integer(self.number(1)? as i64),
            BININT2 => Value::Integer(self.number(2)? as i64),
            LONG1 => {
                let bytes = self.counted(1)?;
                ensure!(bytes.len() <= 8, "an integer is too large");
                let sign = if bytes.last().is_some_and(|&top| top > 127) { -1 } else { 0 };
                Value::Integer(
                    bytes.iter().rev().fold(sign, |value, &byte| value << 8 | i64::from(byte)),
                )
            }
            SHORT_BINSTRING | SHORT_BINUNICODE | SHORT_BINBYTES => Value::Bytes(self.counted(1)?),
            BINSTRING | BINUNICODE | BINBYTES => Value::Bytes(self.counted(4)?),
            BINBYTES8 | BYTEARRAY8 => Value::Bytes(self.counted(8)?),
            EMPTY_TUPLE | EMPTY_LIST => Value::Sequence(Vec::new()),
            TUPLE => Value::Sequence(self.pop_marked()?),
            TUPLE1..=TUPLE3 => Value::Sequence(self.pop((code - TUPLE1 + 1).into())?),
            EMPTY_DICT => Value::Dictionary(Vec::new()),
            GLOBAL => Value::Class(class(self.line()?, self.line()?)?),
            STACK_GLOBAL => {
                match self.pop(2)?.iter().map(|&name| &self.values[name]).collect::<Vec<_>>()[..] {
                    [Value::Bytes(module), Value::Bytes(name)] => {
                        Value::Class(class(module, name)?)
                    }
                    _ => bail!("a class has no name"),
                }
            }
            REDUCE | NEWOBJ => {
                let call = self.pop(2)?;
                match self.values[call[0]] {
                    Value::Class(Class::DefaultDict) => Value::Dictionary(Vec::new()),
                    Value::Class(class) => Value::Object { class, arguments: call[1], state: None },
                    _ => bail!("something that is no class is called"),
                }
            }
            _ => return Ok(None),
        }))
    }

    /// Runs any other opcode.
    fn change(&mut self, code: u8) -> Result<()> {
        use opcode::*;
        match code {
            PROTO => _ = self.take(1)?,
            FRAME => _ = self.take(8)?,
            MARK => self.marks.push(self.stack.len()),
            BINPUT | LONG_BINPUT | MEMOIZE => {
                let key = if code == MEMOIZE {
                    self.memo.len() as u64
                } else {
                    self.number(if code == BINPUT { 1 } else { 4 })?
                };
                self.memo.insert(key, self.top()?);
            }
            BINGET | LONG_BINGET => {
                let key = self.number(if code == BINGET { 1 } else { 4 })?;
                self.stack.push(*self.memo.get(&key).context("a value is used before it is made")?);
            }
            APPEND | APPENDS | SETITEM | SETITEMS | BUILD => {
                let added = match code {
                    APPENDS | SETITEMS => self.pop_marked()?,
                    _ => self.pop(if code == SETITEM { 2 } else { 1 })?,
                };
                let top = self.top()?;
                match (code, &mut self.values[top]) {
                    (APPEND | APPENDS, Value::Sequence(items)) => items.extend(added),
                    (SETITEM | SETITEMS, Value::Dictionary(items)) if added.len() % 2 == 0 => {
                        items.extend(added)
                    }
                    (BUILD, Value::Object { state, .. }) => *state = Some(added[0]),
                    _ => bail!("items are added to something that takes none"),
                }
            }
            _ => bail!("the opcode {code:#04x} is not one that arrays and lists need"),
        }
        Ok(())
    }

    fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        self.input.split_off(..count).context("it is truncated")
    }

    /// A little-endian number of this many bytes.
    fn number(&mut self, size: usize) -> Result<u64> {
        Ok(self.take(size)?.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    /// Bytes after their count, which has `size` bytes itself.
    fn counted(&mut self, size: usize) -> Result<&'a [u8]> {
        let count = self.number(size)?;
        self.take(count as usize)
    }

    fn line(&mut self) -> Result<&'a [u8]> {
        let length =
            self.input.iter().position(|&byte| byte == b'\n').context("it is truncated")?;
        Ok(&self.take(length + 1)?[..length])
    }

    fn top(&self) -> Result<Ref> {
        self.stack.last().copied().context("a value is missing")
    }

    fn pop(&mut self, count: usize) -> Result<Vec<Ref>> {
        Ok(self.stack.split_off(self.stack.len().checked_sub(count).context("a value is missing")?))
    }

    fn pop_marked(&mut self) -> Result<Vec<Ref>> {
        let count = self.marks.pop().and_then(|height| self.stack.len().checked_sub(height));
        self.pop(count.context("a mark is missing")?)
    }
}

/// The classes that are allowed, under their names in Python 2 and in Python 3.
fn class(module: &[u8], name: &[u8]) -> Result<Class> {
    Ok(match (module, name) {
        (b"numpy.core.multiarray" | b"numpy._core.multiarray", b"_reconstruct") => {
            Class::Reconstruct
        }
        (b"numpy.core.numeric" | b"numpy._core.numeric", b"_frombuffer") => Class::FromBuffer,
        (b"numpy", b"ndarray") => Class::Array,
        (b"numpy", b"dtype") => Class::Dtype,
        (b"scipy.sparse.csr" | b"scipy.sparse._csr", b"csr_matrix" | b"csr_array") => {
            Class::CsrMatrix
        }
        (b"collections", b"defaultdict") => Class::DefaultDict,
        (b"__builtin__" | b"builtins", b"list") => Class::List,
        _ => bail!(
            "it names {}, and only arrays, CSR matrices and lists are read",
            quoted([module, name].join(&b'.'))
        ),
    })
}
