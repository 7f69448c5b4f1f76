package java

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// expand returns the entries of a classpath that exist, with the jars in each folder. An entry may be
// Java's FOLDER/* too.
func expand(classpath []string) (entries []string) {
	for _, path := range classpath {
		path, _ = filepath.Abs(strings.TrimSuffix(path, "*")) // without a working directory, it is not found below
		if _, err := os.Stat(path); err != nil {
			continue
		}
		entries = append(entries, path)
		inside, _ := os.ReadDir(path) // a jar has none
		for _, entry := range inside {
			if strings.EqualFold(filepath.Ext(entry.Name()), ".jar") {
				entries = append(entries, filepath.Join(path, entry.Name()))
			}
		}
	}
	return entries
}

// Code returns the jars and the class files that a classpath stands for.
func Code(classpath []string) (files []string) {
	for _, entry := range expand(classpath) {
		if info, err := os.Stat(entry); err == nil && !info.IsDir() {
			files = append(files, entry)
		} else {
			files = append(files, classFiles(entry)...)
		}
	}
	return files
}

// classFiles returns the class files under a folder. It skips what it cannot read, since Java cannot read that either.
func classFiles(folder string) (files []string) {
	_ = fs.WalkDir(os.DirFS(folder), ".", func(path string, entry fs.DirEntry, _ error) error {
		// No package's name begins with a dot, and the worker's own cache may lie in such a folder.
		if path != "." && entry.IsDir() && entry.Name()[0] == '.' {
			return fs.SkipDir
		}
		if filepath.Ext(path) == ".class" {
			files = append(files, filepath.Join(folder, path))
		}
		return nil
	})
	return files
}
