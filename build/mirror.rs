//! Turns what the kernels declare into Rust, so that nothing is written twice.
//!
//! Inside `inline namespace mirrored { … } // namespace mirrored` a file may declare:
//! - `constexpr u32 NAME = expression;`, where the expression reads the same in both languages;
//! - `enum class Name : u32 { A, B };`, whose first value is the default;
//! - `struct Name { type field; type field[2]; … };`, of numbers, `bool`, pointers and mirrored types.
//!
//! Each size and offset is worked out here, and both compilers assert it. Each use of a macro of
//! `kernels/common/kernel.cuh` becomes a typed constant.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

const OPEN: &str = "inline namespace mirrored {";
const CLOSE: &str = "} // namespace mirrored";

/// C++ name, Rust name and size.
const NUMBERS: [(&str, &str, usize); 8] = [
    ("bool", "bool", 1),
    ("i8", "i8", 1),
    ("bf16", "half::bf16", 2),
    ("i32", "i32", 4),
    ("u32", "u32", 4),
    ("float", "f32", 4),
    ("u64", "u64", 8),
    ("double", "f64", 8),
];

struct Field {
    name: String,
    cpp_type: String,
    array_len: Option<usize>,
}

struct Layout {
    size: usize,
    align: usize,
    offsets: Vec<usize>,
}

#[derive(Default)]
pub struct Mirror {
    /// Finished Rust: constants, enums and kernels.
    items: String,
    enums: Vec<String>,
    structs: BTreeMap<String, Vec<Field>>,
    entries: Vec<String>,
}

impl Mirror {
    pub fn read(&mut self, path: &Path) {
        let text = fs::read_to_string(path).unwrap();
        if self.read_text(&text).is_none() {
            panic!("{} has a declaration that build/mirror.rs cannot read", path.display());
        }
    }

    fn read_text(&mut self, text: &str) -> Option<()> {
        for region in text.split(OPEN).skip(1) {
            let lines = region.split_once(CLOSE)?.0.lines();
            let code =
                lines.filter_map(|line| line.split("//").next()).collect::<Vec<_>>().join(" ");
            let mut rest = code.trim();
            while !rest.is_empty() {
                rest = self.read_declaration(rest)?.trim();
            }
        }
        for kind in ["KERNEL", "KERNEL_WITH_SHARED", "TYPED_KERNEL", "TYPED_KERNEL_WITH_SHARED"] {
            for usage in text.split(&format!("\n{kind}(")).skip(1) {
                self.read_kernel(kind, &usage.splitn(6, ',').map(str::trim).collect::<Vec<_>>())?;
            }
        }
        Some(())
    }

    /// Reads the first declaration, and gives what follows it.
    fn read_declaration<'a>(&mut self, code: &'a str) -> Option<&'a str> {
        if let Some(code) = code.strip_prefix("constexpr u32 ") {
            let (definition, rest) = code.split_once(';')?;
            let (name, value) = definition.split_once('=')?;
            self.items += &format!("pub const {name}: u32 = {value};\n");
            return Some(rest);
        }
        let (declaration, rest) = code.split_once("};")?;
        let (head, body) = declaration.split_once('{')?;
        if let Some(head) = head.strip_prefix("enum class ") {
            let name = head.trim().strip_suffix(" : u32")?;
            self.items += "#[repr(u32)] #[derive(Clone, Copy, Default, PartialEq)]\n";
            self.items += &format!("pub enum {name} {{ #[default] {body} }}\n");
            self.enums.push(name.into());
        } else {
            let name = head.strip_prefix("struct ")?.trim();
            let fields =
                body.trim().split_terminator(';').map(read_field).collect::<Option<_>>()?;
            assert!(self.structs.insert(name.into(), fields).is_none(), "{name} is declared twice");
        }
        Some(rest)
    }

    fn read_kernel(&mut self, kind: &str, parts: &[&str]) -> Option<()> {
        let &[name, arguments, threads, _, fifth, ..] = parts else { return None };
        let shared_bytes = if kind.ends_with("WITH_SHARED") { fifth } else { "0" };
        let suffixes: &[&str] = if kind.starts_with("TYPED") { &["_f32", "_bf16"] } else { &[""] };
        let first = self.entries.len();
        self.entries.extend(suffixes.iter().map(|suffix| {
            format!("Entry {{ name: \"{name}{suffix}\", threads: {threads}, shared_bytes: {shared_bytes} }}")
        }));
        let (constant, last) = (name.to_uppercase(), self.entries.len() - 1);
        self.items +=
            &format!("pub const {constant}: Kernel<{arguments}> = Kernel::new({first}, {last});\n");
        Some(())
    }

    fn layout(&self, cpp_type: &str) -> Layout {
        let plain = |size| Layout { size, align: size, offsets: Vec::new() };
        if cpp_type.ends_with('*') {
            return plain(8);
        }
        if self.enums.iter().any(|name| name == cpp_type) {
            return plain(4);
        }
        if let Some(number) = NUMBERS.iter().find(|number| number.0 == cpp_type) {
            return plain(number.2);
        }
        let fields =
            self.structs.get(cpp_type).unwrap_or_else(|| panic!("{cpp_type} is not mirrored"));
        let mut layout = Layout { size: 0, align: 1, offsets: Vec::new() };
        for field in fields {
            let Layout { size, align, .. } = self.layout(&field.cpp_type);
            let offset = layout.size.next_multiple_of(align);
            layout.offsets.push(offset);
            layout.size = offset + size * field.array_len.unwrap_or(1);
            layout.align = layout.align.max(align);
        }
        Layout { size: layout.size.next_multiple_of(layout.align), ..layout }
    }

    pub fn rust(&self) -> String {
        let mut text = self.items.clone();
        text += &format!("pub const ENTRIES: &[Entry] = &[{}];\n", self.entries.join(",\n"));
        for (name, fields) in &self.structs {
            text += &format!("#[repr(C)] #[derive(Clone, Copy, Default)]\npub struct {name} {{\n");
            for field in fields {
                let element = rust_type(&field.cpp_type);
                let whole =
                    field.array_len.map_or(element.clone(), |len| format!("[{element}; {len}]"));
                text += &format!("    pub {}: {whole},\n", field.name);
            }
            let Layout { size, offsets, .. } = self.layout(name);
            text += &format!("}}\nconst _: () = assert!(size_of::<{name}>() == {size});\n");
            for (Field { name: field, .. }, offset) in fields.iter().zip(offsets) {
                text +=
                    &format!("const _: () = assert!(offset_of!({name}, {field}) == {offset});\n");
            }
        }
        text
    }

    /// The layouts that [`Mirror::rust`] asserts, for the C++ compiler to assert.
    pub fn assertions(&self) -> String {
        let mut text = String::from("#include <cstddef>\n");
        for (name, fields) in &self.structs {
            let Layout { size, offsets, .. } = self.layout(name);
            text += &format!("static_assert(sizeof(mirrored::{name}) == {size});\n");
            for (Field { name: field, .. }, offset) in fields.iter().zip(offsets) {
                text +=
                    &format!("static_assert(offsetof(mirrored::{name}, {field}) == {offset});\n");
            }
        }
        text
    }
}

fn read_field(text: &str) -> Option<Field> {
    let (cpp_type, declarator) = text.trim().rsplit_once(' ')?;
    let (name, array_len) = match declarator.split_once('[') {
        Some((name, len)) => (name, Some(len.strip_suffix(']')?.parse().ok()?)),
        None => (declarator, None),
    };
    Some(Field { name: name.into(), cpp_type: cpp_type.trim().into(), array_len })
}

fn rust_type(cpp_type: &str) -> String {
    match cpp_type.strip_suffix('*') {
        Some(target) => match target.strip_prefix("const ") {
            Some(target) => format!("Ptr<{}>", rust_type(target)),
            None => format!("PtrMut<{}>", rust_type(target)),
        },
        None if cpp_type == "void" => "()".into(),
        None => NUMBERS.iter().find(|n| n.0 == cpp_type).map_or(cpp_type, |n| n.1).into(),
    }
}
