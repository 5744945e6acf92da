#include "program.h"

#include <algorithm>
#include <bit>

#include "tensors.h"

namespace relight::python::capture {
namespace {

// Unlike ==, this tells 1 from 1.0 and 0.0 from -0.0, and finds a NaN the same as itself.
bool same_value(const Py& a, const Py& b) {
  if (a.get() == b.get()) return true;
  if (a.type() != b.type()) return false;
  if (PyFloat_Check(a.get())) {
    return std::bit_cast<uint64_t>(PyFloat_AS_DOUBLE(a.get())) ==
           std::bit_cast<uint64_t>(PyFloat_AS_DOUBLE(b.get()));
  }
  if (PyTuple_Check(a.get())) return std::ranges::equal(a.items(), b.items(), same_value);
  if (PyComplex_Check(a.get()) || PyRange_Check(a.get())) return a.text() == b.text();
  return GLUE("is_atom")(a).to_bool() && checked(PyObject_RichCompareBool(a, b, Py_EQ));
}

// `keys` is a tuple. An OrderedDict has an order of its own.
bool has_keys(const Py& dict, const Py& keys) {
  if (static_cast<size_t>(PyDict_GET_SIZE(dict.get())) != keys.size()) return false;
  if (keys.size() == 0) return true;
  if (PyODict_Check(dict.get())) return same_value(GLUE("keys_of")(dict), keys);
  Py_ssize_t position = 0;
  PyObject* key = nullptr;
  for (size_t i = 0; PyDict_Next(dict, &position, &key, nullptr); ++i) {
    if (!same_value(key, keys.at(i))) return false;
  }
  return true;
}

int64_t length_of(PyObject* container) {
  if (PyDict_Check(container)) return PyDict_GET_SIZE(container);
  return PyAnySet_Check(container) ? PySet_GET_SIZE(container) : Py_SIZE(container);
}

Py field(const Py& descriptor, const Py& object) {
  PyObject* found = descriptor.type()->tp_descr_get(descriptor, object, Py(object.type()));
  if (found || !PyErr_ExceptionMatches(PyExc_AttributeError)) return checked(found);
  PyErr_Clear();
  return {};
}

bool may_find_nothing(Do action) { return action >= Do::Item && action <= Do::Cell; }

std::string shown(const Py& object) { return GLUE("shown")(object).text(); }

}  // namespace

Py load(const Step& step, const Py& subject, std::span<const Py> operands) {
  switch (step.action) {
    case Do::Item: return dict_item(subject, step.constant ? step.constant : operands[0]);
    case Do::ClassAttribute: return class_attribute(subject.as_type(), step.constant, step.number >> 1);
    case Do::Field: return field(step.constant, subject);
    case Do::Cell: return PyCell_GET(subject.get());
    case Do::Element: return subject.at(step.number);
    case Do::InstanceDict: return checked(PyObject_GenericGetDict(subject, nullptr));
    case Do::Call: return step.constant.call(operands);
    case Do::Tuple: return tuple_of(operands);
    default: return step.constant;
  }
}

Register Program::add(Step step) {
  steps_.push_back(std::move(step));
  return static_cast<Register>(steps_.size() - 1);
}

Register Program::share(Step step) {
  const auto [entry, is_new] =
      shared_.try_emplace({step.action, step.subject, step.number, step.constant.get(), step.operands},
                          static_cast<Register>(size()));
  if (is_new) add(std::move(step));
  return entry->second;
}

Register Program::add_given(std::string name) {
  const Register given = add({Do::Given});
  rename(given, std::move(name));
  return given;
}

Register Program::add_tensor_check(Register subject, const Form& form) {
  forms_.push_back(form);
  return add({Do::Tensor, subject, std::ssize(forms_) - 1});
}

bool Program::holds(const Step& step, const Pys& registers) const {
  const Py& subject = registers[step.subject];
  const auto is_subject = [&](Register other) { return registers[other].get() == subject.get(); };
  switch (step.action) {
    case Do::Is: return subject.get() == step.constant.get();
    case Do::Same: return is_subject(step.operands[0]);
    case Do::Distinct: return std::ranges::none_of(step.operands, is_subject);
    case Do::Type: return subject.type() == step.constant.as_type();
    case Do::Equal: return same_value(subject, step.constant);
    case Do::Length: return length_of(subject) == step.number;
    case Do::Truth: return (length_of(subject) != 0) == (step.number != 0);
    case Do::Keys: return has_keys(subject, step.constant);
    default: return has_form(subject, forms_[step.number]);
  }
}

bool Program::run(size_t begin, size_t end, Pys& registers) const {
  Pys operands;
  for (size_t index = begin; index < end; ++index) {
    const Step& step = steps_[index];
    if (step.action == Do::Given) continue;
    if (step.action >= Do::Is) {
      if (!holds(step, registers)) return false;
      continue;
    }
    operands.clear();
    for (const Register operand : step.operands) operands.push_back(registers[operand]);
    registers[index] = load(step, registers[step.subject], operands);
    if (may_find_nothing(step.action) && !registers[index] == ((step.number & 1) != 0)) return false;
  }
  return true;
}

int Program::traverse(visitproc visit, void* arg) const {
  for (const Step& step : steps_) Py_VISIT(step.constant.get());
  return 0;
}

std::string Program::name_of(Register source) const {
  if (const auto found = names_.find(source); found != names_.end()) return found->second;
  const Step& step = steps_[source];
  std::string operands;
  for (const Register operand : step.operands) operands += (operands.empty() ? "" : ", ") + name_of(operand);
  switch (step.action) {
    case Do::Item: {
      const bool is_name = step.constant && PyUnicode_Check(step.constant.get());
      const std::string owner = name_of(step.subject);
      if (is_name && owner == "globals()") return step.constant.text();
      if (is_name && steps_[step.subject].action == Do::InstanceDict) {
        return name_of(steps_[step.subject].subject) + "." + step.constant.text();
      }
      return owner + "[" + (step.constant ? shown(step.constant) : operands) + "]";
    }
    case Do::ClassAttribute: return name_of(step.subject) + "." + step.constant.text();
    case Do::Field: return name_of(step.subject) + "." + step.constant.attr("__name__").text();
    case Do::Cell: return name_of(step.subject);
    case Do::Element: return name_of(step.subject) + "[" + std::to_string(step.number) + "]";
    case Do::InstanceDict: return "vars(" + name_of(step.subject) + ")";
    case Do::Call: return shown(step.constant) + "(" + operands + ")";
    case Do::Tuple: return "(" + operands + ")";
    default: return shown(step.constant);
  }
}

std::string Program::describe_check(const Step& step) const {
  const std::string subject = name_of(step.subject);
  switch (step.action) {
    case Do::Is: return subject + " is " + shown(step.constant);
    case Do::Same: return subject + " is " + name_of(step.operands[0]);
    case Do::Distinct: return subject + " is not read under another name";
    case Do::Type: return "type(" + subject + ") is " + shown(step.constant);
    case Do::Equal: return subject + " == " + shown(step.constant);
    case Do::Length: return "len(" + subject + ") == " + std::to_string(step.number);
    case Do::Truth: return subject + (step.number ? " is not empty" : " is empty");
    case Do::Keys: return subject + " has the keys " + shown(step.constant);
    default: return subject + " is " + to_string(forms_[step.number]);
  }
}

std::vector<std::string> Program::describe_checks(size_t end) const {
  std::vector<std::string> lines;
  for (Register index = 0; index < end; ++index) {
    const Step& step = steps_[index];
    if (step.action >= Do::Is) lines.push_back(describe_check(step));
    if (may_find_nothing(step.action) && !(step.number & 1)) lines.push_back(name_of(index) + " is absent");
  }
  return lines;
}

std::string to_string(const Form& form) {
  std::string sizes;
  for (const int64_t size : form.sizes) sizes += (sizes.empty() ? "" : ", ") + std::to_string(size);
  return relight::to_string(form.dtype) + "[" + sizes + "]";
}

}  // namespace relight::python::capture
