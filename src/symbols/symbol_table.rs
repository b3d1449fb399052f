//! The function symbols of an ELF file: from `.symtab`, `.dynsym` or `.gnu_debugdata`.

use std::io::Read;

use object::{Object, ObjectSection, ObjectSymbol, SectionKind, SymbolKind};

use super::function_table::{Function, FunctionTable, name_at};
use super::image::Image;

/// The limit for the content of `.gnu_debugdata`, and for the memory that xz needs for it.
const MAX_MINI_DEBUG_INFO: u32 = 128 << 20;

pub struct SymbolTable {
    image: Image,
    functions: FunctionTable,
    /// Symbols without a size, as assembly code has them. Each ends where the next symbol starts.
    labels: FunctionTable,
}

impl SymbolTable {
    /// From `.symtab`, if the file has one.
    pub fn full(image: &Image) -> Option<Self> {
        let file = object::File::parse(&**image).ok()?;
        file.symbol_table().map(|_| Self::new(image, &file, file.symbols()))
    }

    pub fn dynamic(image: &Image) -> Option<Self> {
        let file = object::File::parse(&**image).ok()?;
        Some(Self::new(image, &file, file.dynamic_symbols()))
    }

    /// From MiniDebugInfo: an ELF file with the symbols that `.dynsym` lacks, compressed with xz.
    pub fn mini_debug_info(file: &object::File<'_>) -> Option<Self> {
        Self::full(&decompress_xz(file.section_by_name(".gnu_debugdata")?.data().ok()?)?.into())
    }

    fn new<'a>(
        image: &Image,
        file: &object::File<'a>,
        symbols: object::SymbolIterator<'a, '_>,
    ) -> Self {
        let (mut functions, mut labels) = (Vec::new(), Vec::new());
        for function in symbols.filter_map(|symbol| function(image, file, &symbol)) {
            if function.1 { functions.push(function.0) } else { labels.push(function.0) }
        }
        let functions = FunctionTable::new(functions);
        for label in &mut labels {
            label.end = label.end.min(functions.next_start(label.start));
        }
        labels.retain(|label| functions.find(label.start).is_none());
        Self { image: image.clone(), functions, labels: FunctionTable::new(labels) }
    }

    pub fn image(&self) -> &Image {
        &self.image
    }

    /// The start and the name of the function that contains `address`.
    pub fn function(&self, address: u64) -> Option<(u64, String)> {
        self.functions.find(address).map(|function| self.named(function))
    }

    /// The same for the last symbol without a size before `address`.
    pub fn label(&self, address: u64) -> Option<(u64, String)> {
        self.labels.find(address).map(|label| self.named(label))
    }

    fn named(&self, function: &Function) -> (u64, String) {
        // A versioned symbol reads `name@VERSION`.
        let name = name_at(&self.image, function.name);
        (function.start, name.split('@').next().unwrap_or_default().into())
    }
}

/// A symbol of code, and whether it has a size. Without one it ends with its section.
fn function<'a>(
    image: &Image,
    file: &object::File<'a>,
    symbol: &object::Symbol<'a, '_>,
) -> Option<(Function, bool)> {
    let section = file.section_by_index(symbol.section_index()?).ok()?;
    let name = symbol.name_bytes().ok()?;
    // A debug file's sections have no content, and so no kind. `$x` and `$d` mark Arm's code.
    let is_label = || {
        (section.kind() == SectionKind::Text || section.name() == Ok(".text"))
            && !name.starts_with(b"$")
            && !name.starts_with(b".L")
    };
    let is_typed = symbol.kind() == SymbolKind::Text;
    (is_typed || symbol.kind() == SymbolKind::Unknown && is_label()).then_some(())?;
    // Of `__GI___libc_malloc`, `__libc_malloc` and `malloc`, programmers know the last.
    let underscores = name.iter().take_while(|&&byte| byte == b'_').count().min(3) as u32;
    let end = match symbol.size() {
        0 => section.address().saturating_add(section.size()),
        size => symbol.address().saturating_add(size),
    };
    // The version after an `@` is not shown.
    let shown_len = name.iter().position(|&byte| byte == b'@').unwrap_or(name.len());
    let rank = u32::from(!is_typed) << 19
        | underscores << 17
        | u32::from(symbol.is_local()) << 16
        | shown_len.min(0xffff) as u32;
    let name = image.element_offset(name.first()?)?;
    Some((Function { start: symbol.address(), end, name, rank }, symbol.size() > 0))
}

fn decompress_xz(compressed: &[u8]) -> Option<Vec<u8>> {
    let reader = lzma_rust2::XzReader::new_mem_limit(compressed, false, MAX_MINI_DEBUG_INFO >> 10);
    // Symbols shrink to about a tenth. A hundredth is not a table of symbols.
    let limit = u64::from(MAX_MINI_DEBUG_INFO).min(100 * compressed.len() as u64 + (4 << 20));
    let mut bytes = Vec::new();
    reader.take(limit).read_to_end(&mut bytes).ok().filter(|&len| (len as u64) < limit)?;
    Some(bytes)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;
    use crate::testing::mutations;

    fn xz(input: &str) -> Vec<u8> {
        Command::new("sh").args(["-c", &format!("{input} | xz -0")]).output().unwrap().stdout
    }

    #[test]
    fn the_shortest_public_name_is_shown_whatever_its_version() {
        let source = r#"
            __attribute__((symver("hypot@@LIBRARY_2.35"))) int __hypot(void) { return 1; }
            int hypotf64(void) __attribute__((alias("__hypot")));"#;
        let directory = tempfile::tempdir().unwrap();
        std::fs::write(directory.path().join("a.c"), source).unwrap();
        let built = Command::new("cc").args(["-c", "a.c"]).current_dir(&directory).status();
        assert!(built.unwrap().success());
        let image = std::fs::read(directory.path().join("a.o")).unwrap().into();
        assert_eq!(SymbolTable::full(&image).unwrap().function(0), Some((0, "hypot".into())));
    }

    #[test]
    fn xz_data_is_checked_and_bounded() {
        let compressed = xz("echo symbols");
        assert_eq!(decompress_xz(&compressed).unwrap(), b"symbols\n");
        let mut damaged = mutations(&compressed).filter_map(|bytes| decompress_xz(&bytes));
        assert!(damaged.all(|bytes| bytes == b"symbols\n" || bytes.is_empty()));
        assert!(decompress_xz(&xz("head -c 6000000 /dev/zero")).is_none());
    }
}
