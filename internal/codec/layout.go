package codec

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// layout says which fields of a struct are stored, and under which names.
type layout struct {
	fields     []field
	byName     map[string]int
	unexported []field // not stored, so they must hold nothing
	omits      bool    // some field is left out when it is zero
	tagKey     string  // the tag that error messages suggest
	refusal    error
}

type field struct {
	reflect.StructField // its Index starts at the outermost struct
	stored              string
	renamed, omitZero   bool
}

// layOut reads each field's name and options from the first of tagKeys that it has.
func layOut(t reflect.Type, tagKeys ...string) *layout {
	l := &layout{byName: map[string]int{}, tagKey: tagKeys[0]}
	var embedded []field
	for declared := range t.Fields() {
		f, wanted := readField(declared, tagKeys)
		switch {
		case !wanted:
		case f.Anonymous && !f.renamed && formOf(f.Type) == formStruct:
			embedded = append(embedded, f)
		case !f.IsExported():
			l.unexported = append(l.unexported, f)
		default:
			l.add(f)
		}
	}
	for _, f := range embedded {
		l.embed(f, layOut(f.Type, tagKeys...))
	}
	if len(l.fields) == 0 && len(l.unexported) > 0 {
		l.refusal = fmt.Errorf("%s has no exported field, so nothing of it would be stored; "+
			"export its fields, or give it MarshalText and UnmarshalText methods", t)
	}
	return l
}

func readField(declared reflect.StructField, tagKeys []string) (f field, wanted bool) {
	var tag string
	for _, key := range tagKeys {
		tag = cmp.Or(tag, declared.Tag.Get(key))
	}
	name, rest, _ := strings.Cut(tag, ",")
	options := strings.Split(rest, ",")
	f = field{
		StructField: declared,
		stored:      cmp.Or(name, declared.Name),
		renamed:     name != "",
		omitZero:    slices.Contains(options, "omitempty") || slices.Contains(options, "omitzero"),
	}
	return f, tag != "-" && declared.Name != "_" && !isLock(declared.Type)
}

// isLock reports whether t guards data and is none itself.
func isLock(t reflect.Type) bool {
	return t.PkgPath() == "sync" && strings.HasSuffix(t.Name(), "Mutex")
}

func (l *layout) add(f field) {
	if other, taken := l.byName[f.stored]; taken {
		l.refusal = fmt.Errorf("the fields %s and %s are both stored as %q; change a tag", l.fields[other].Name, f.Name, f.stored)
	}
	l.byName[f.stored] = len(l.fields)
	l.fields = append(l.fields, f)
	l.omits = l.omits || f.omitZero
}

// embed lifts an embedded struct's fields into l. If one would be shadowed,
// the struct stays a field under its type's name, so that none is lost.
func (l *layout) embed(f field, inner *layout) {
	shadowed := slices.ContainsFunc(inner.fields, func(lifted field) bool {
		_, taken := l.byName[lifted.stored]
		return taken
	})
	if shadowed || inner.refusal != nil && len(inner.fields) > 0 {
		l.add(f)
		return
	}
	for _, lifted := range inner.fields {
		lifted.Index = slices.Concat(f.Index, lifted.Index)
		l.add(lifted)
	}
	for _, lifted := range inner.unexported {
		lifted.Index = slices.Concat(f.Index, lifted.Index)
		l.unexported = append(l.unexported, lifted)
	}
}

// find returns the place of the field stored as name, or -1. Fields mostly
// come in order, so it tries the likely place first.
func (l *layout) find(name []byte, likely int) int {
	if likely < len(l.fields) && l.fields[likely].stored == string(name) {
		return likely
	}
	if i, ok := l.byName[string(name)]; ok {
		return i
	}
	return slices.IndexFunc(l.fields, func(f field) bool { return strings.EqualFold(f.stored, string(name)) })
}

// checkUnexported refuses a struct whose unexported fields would be lost.
func (l *layout) checkUnexported(v reflect.Value) error {
	for i := range l.unexported {
		if f := &l.unexported[i]; !v.FieldByIndex(f.Index).IsZero() {
			return fmt.Errorf(`the unexported field %s of %s would be lost; export it, or tag it %s:"-" to leave it out`,
				f.Name, v.Type(), l.tagKey)
		}
	}
	return nil
}
