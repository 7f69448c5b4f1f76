package s3

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// A cache is the folder that holds what was fetched from all buckets:
//
//	copies/DIGEST/content/NAME   one version of a file or a folder, under the last part of its key
//	copies/DIGEST/source.json    what that is a copy of
//	copies/DIGEST/outdated       present once a reading has found a newer version, or none
//	listings/BUCKET/DIGEST.json  what a bucket had at a key when a config last loaded
//	leases/ID/                   the copies that one client uses, and its unfinished downloads
//	locks/
//
// A copy is made in a lease's folder, and appears whole by a rename. Permissions follow the umask, since caches are shared.
type cache string

// userCache returns the cache in the user's folder, or "" if there is none.
func userCache() cache {
	dir, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	return cache(filepath.Join(dir, "tutti", "s3"))
}

func (c cache) path(names ...string) string { return filepath.Join(string(c), filepath.Join(names...)) }

// A localCopy describes one version of a file or a folder.
type localCopy struct {
	Bucket  string // its id
	Key     string
	Objects []object
	SHA256  string `json:",omitempty"` // of a file, once it is downloaded
}

func fileCopy(b *bucket, o object) localCopy {
	return localCopy{Bucket: b.id, Key: o.Key, Objects: []object{o}}
}

// name returns the name of the copy's folder.
func (l localCopy) name() string { return digest(l.Bucket, l.Key, l.Objects) }

// contentIn returns the path of the file or folder itself, in the folder of the copy.
func (l localCopy) contentIn(dir string) string {
	return filepath.Join(dir, "content", path.Base(l.Key))
}

func (c cache) dir(l localCopy) string { return c.path("copies", l.name()) }

func (c cache) content(l localCopy) string { return l.contentIn(c.dir(l)) }

// CopyFolder returns the folder of the copy that has a path, or "" if no copy has it. What a caller makes from the copy's
// files may be kept in a subfolder of that one, and is then removed with them.
func CopyFolder(path string) string {
	copies := userCache().path("copies") + string(filepath.Separator)
	rest, found := strings.CutPrefix(path, copies)
	if !found {
		return ""
	}
	name, _, _ := strings.Cut(rest, string(filepath.Separator))
	return copies + name
}

func sourcePath(dir string) string { return filepath.Join(dir, "source.json") }

func outdatedPath(dir string) string { return filepath.Join(dir, "outdated") }

// hasFile reports whether the copy of a file is there, with the size that it should have.
func (c cache) hasFile(l localCopy) bool {
	info, err := os.Stat(c.content(l))
	return err == nil && info.Size() == l.Objects[0].Size
}

// isPristine reports whether the copy of a file is there, and has not been written to since it was put in its folder.
// A Python model may write to its own files, which are links to these.
func (c cache) isPristine(l localCopy) bool {
	file, fileErr := os.Stat(c.content(l))
	folder, folderErr := os.Stat(filepath.Dir(c.content(l)))
	return fileErr == nil && folderErr == nil && file.Size() == l.Objects[0].Size && !file.ModTime().After(folder.ModTime())
}

// open opens the copy of a file.
func (c cache) open(l localCopy) (*os.File, error) {
	if !c.hasFile(l) {
		return nil, fs.ErrNotExist
	}
	return os.Open(c.content(l))
}

// evict removes the copy of a file if it no longer has its digest, and reports whether it did.
func (c cache) evict(l localCopy) (bool, error) {
	var source localCopy
	if !c.hasFile(l) || !readJSON(sourcePath(c.dir(l)), &source) {
		return false, nil
	}
	sum, err := hashFile(c.content(l))
	if err != nil || sum == source.SHA256 {
		return false, err
	}
	err = os.Remove(c.content(l))
	return err == nil, err
}

func (c cache) listingPath(bucket, key string) string {
	return c.path("listings", bucket, digest(key)+".json")
}

// storedListing returns the newest that the cache knows of a key, from a listing of it or of a folder above it.
func (c cache) storedListing(bucket, key string) (newest listing, found bool) {
	for _, above := range withParents(key) {
		var stored listing
		if readJSON(c.listingPath(bucket, above), &stored) && stored.Asked.After(newest.Asked) {
			newest = stored.narrow(key)
			found = true
		}
	}
	return newest, found
}

// storedKeys returns the keys of a bucket that the cache has listings of.
func (c cache) storedKeys(bucket string) (keys []string) {
	entries, _ := os.ReadDir(c.path("listings", bucket)) // there is none before the first commit
	for _, entry := range entries {
		var stored listing
		if readJSON(c.path("listings", bucket, entry.Name()), &stored) {
			keys = append(keys, stored.Key)
		}
	}
	return keys
}

// storeListing keeps a listing, unless the cache has a newer one. It writes through a folder of the caller's own.
func (c cache) storeListing(bucket string, l listing, scratch string) error {
	target := c.listingPath(bucket, l.Key)
	var stored listing
	if readJSON(target, &stored) && !stored.Asked.Before(l.Asked) {
		return nil
	}
	partial := filepath.Join(scratch, rand.Text())
	if err := errors.Join(os.MkdirAll(filepath.Dir(target), 0o777), writeJSON(partial, l)); err != nil {
		return err
	}
	return os.Rename(partial, target)
}

// readJSON reports whether a file is there and could be read into value.
func readJSON(path string, value any) bool {
	data, err := os.ReadFile(path)
	return err == nil && json.Unmarshal(data, value) == nil
}

func writeJSON(path string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o666)
}

func hashFile(path string) (string, error) {
	sum := sha256.New()
	err := copyFrom(path, sum)
	return hex.EncodeToString(sum.Sum(nil)), err
}

func copyFrom(path string, w io.Writer) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(w, file)
	return errors.Join(err, file.Close())
}

// createFile makes a new file and the folders above it, and has its content on the disk before it returns.
func createFile(path string, write func(*os.File) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	err = write(file)
	if err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// link makes a file appear at a second path: as a hard link, or as a copy on a file system that has none.
func link(from, to string) error {
	if err := os.MkdirAll(filepath.Dir(to), 0o777); err != nil {
		return err
	}
	if os.Link(from, to) == nil {
		return nil
	}
	return createFile(to, func(file *os.File) error { return copyFrom(from, file) })
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
