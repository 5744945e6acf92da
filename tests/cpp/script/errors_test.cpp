#include "script/fixture.h"

namespace rl::script {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

struct Mistake {
  std::string source;
  std::string cause;
};

class Errors : public ScriptTest {
 protected:
  std::string error_in(const std::string& text) {
    return error_of([&] { define(text); });
  }

  void expect(const std::string& prefix, const std::vector<Mistake>& mistakes) {
    for (const auto& [text, cause] : mistakes) {
      const std::string error = error_in(prefix + text);
      EXPECT_THAT(error, StartsWith(cause)) << text.substr(0, 200);
      EXPECT_THAT(error, HasSubstr("\n  at <string>:")) << text.substr(0, 200);
    }
  }

  void expect_in_body(const std::vector<Mistake>& mistakes) {
    expect("def f(self, x, n: int, o: Optional[int], l: List[int]):\n  ", mistakes);
  }
};

std::string repeated(const std::string& text, int count) {
  std::string all;
  for (int i = 0; i < count; ++i) all += text;
  return all;
}

TEST_F(Errors, LeadWithTheCauseAndQuoteTheLine) {
  EXPECT_EQ(error_in("\ndef f(self, x):\n  return x + y\n"),
            "'y' is not defined\n  at <string>:3:13   return x + y");
}

TEST_F(Errors, ListAnOperatorsCandidates) {
  const std::string error = error_in("def f(self, x): return torch.unsqueeze(x, 'a')");
  EXPECT_THAT(error, StartsWith("no overload of aten::unsqueeze takes (Tensor, str)"));
  EXPECT_THAT(error, HasSubstr("(self: Tensor, dim: int) -> Tensor: 'dim' must be int but is str"));
}

TEST_F(Errors, OfSyntax) {
  expect_in_body({
      {"return (x", "'(' is never closed"},
      {"return 'a", "this string is never closed"},
      {"return '''a\\", "this string is never closed"},
      {"return x ? x", "unexpected character '?'"},
      {"return 1.2.3", "'1.2.3' is not a number"},
      {"return 9223372036854775808", "9223372036854775808 does not fit"},
      {"return '\\xZ'", "\\x needs a code point"},
      {"return f'{x'", "'{' is never closed in this f-string"},
      {"return x +", "expected an expression but found the end of the line"},
      {"x = x\n x = x", "this line's indentation matches no enclosing block"},
      {"if n:\n  return x", "expected an indented block"},
      {"if n\n    pass", "expected ':'"},
      {"x x", "expected the end of the line but found 'x'"},
      {"y = lambda: 1", "TorchScript has no 'lambda'"},
      {"try:\n    pass", "TorchScript has no 'try' statement"},
      {"x.add(other=x, 1)", "a positional argument follows a keyword argument"},
  });
}

TEST_F(Errors, OfDefinitions) {
  expect("",
         {
             {"x = 1", "expected 'def' or 'class'"},
             {"def f(): pass", "the method 'f' needs a first parameter"},
             {"def f(self, a, a): pass", "there are two parameters named 'a'"},
             {"def f(self, *a): pass", "TorchScript functions cannot take *args"},
             {"def f(self, a: Foo): pass", "unknown type 'Foo'"},
             {"def f(self, a: Set[int]): pass", "unknown generic type 'Set'"},
             {"def f(self, a: List[int, int]): pass", "List takes 1 types"},
             {"def f(self, a: Dict[List[int], int]): pass", "a dict's keys cannot be"},
             {"def f(self, a: int = 'a'): pass", "the value must be int but is str"},
             {"def f(self, a = torch.ones(1)): pass", "expected a constant"},
             {"def f(self):\n  # type: (int, int) -> int\n  return 1", "the type comment has 2 types"},
             {"def f(self): pass\ndef f(self): pass", "m already has a method 'f'"},
             {"def f(self) -> int: return self.g()\ndef g(self) -> int: return self.f()", "f calls itself"},
             {"def f(self) -> int: return 'a'", "the result must be int but is str"},
             {"def f(self, a: bool) -> int:\n  if a: return 1", "the function must return int"},
             {"def f(self, a: int): return self.g(b=a)\ndef g(self): pass", "there is no parameter 'b'"},
             {"def f(self): return self.g()\ndef g(self, a): pass", "the argument 'a' is missing"},
             {"def f(self): return self.g(1)\ndef g(self): pass", "expected at most 1 positional"},
             {"@cache\ndef f(self): pass", "the decorator @cache is not supported"},
             {"class A(B): pass", "TorchScript classes cannot inherit"},
             {"class A(Enum): pass", "the enum A has no members"},
         });
}

TEST_F(Errors, OfVariablesAndControlFlow) {
  expect_in_body({
      {"if n: y = 1\n  return y", "'y' is not assigned on every path"},
      {"if n: y = 1\n  else: y = 'a'\n  return y", "'y' is int in one branch but str in the other"},
      {"return 1 if n else 'a'", "the value is int in one branch but str in the other"},
      {"for i in l: n = 'a'", "'n' is int before the loop but str inside it"},
      {"del n\n  return n", "'n' has been deleted"},
      {"if n: return 1\n  return 'a'", "this returns str, but an earlier statement returns int"},
      {"break", "'break' is outside a loop"},
      {"for i in (1, 2): continue", "'continue' is not allowed in a loop over a tuple"},
      {"for i in n: pass", "a value of type int cannot be iterated over"},
      {"for i in zip(l, (1, 2)): pass", "a tuple or modules cannot be zipped"},
      {"if o: pass", "a value of type Optional[int] cannot be used as a bool"},
      {"a, b = 1, 2, 3", "expected 2 values to unpack but found 3"},
      {"a, b = n", "a value of type int cannot be unpacked"},
      {"1 = n", "only names, attributes"},
      {"y: int", "a variable that is declared with a type needs a value"},
      {"raise n", "only an exception"},
  });
}

TEST_F(Errors, OfExpressions) {
  expect_in_body({
      {"torch.nothing(x)", "unknown operator aten::nothing"},
      {"nothing(x)", "'nothing' is not defined"},
      {"x.nothing()", "Tensor has no method 'nothing'"},
      {"y = self.nothing", "__torch__.m has no attribute 'nothing'"},
      {"self.nothing = 1", "__torch__.m has no attribute 'nothing'"},
      {"y = self.f", "'f' is a method"},
      {"n(1)", "a value of type int cannot be called"},
      {"o.abs()", "'abs' cannot be called on Optional[int]"},
      {"y = n[0]", "a value of type int cannot be indexed"},
      {"y = x[1.5]", "a tensor is indexed by"},
      {"y = x[..., ...]", "an index can have only one '...'"},
      {"y = (1, 2)[2]", "the index is out of range"},
      {"y = (1, 'a')[n]", "the index of a Tuple[int, str] must be a constant"},
      {"y = (1, 2)[n:]", "a tuple can only be sliced by constant ints"},
      {"l[1:] = l", "only a tensor's slices can be assigned to"},
      {"y = x.tolist()", "tolist() needs an annotation"},
      {"y = range(n)", "range() can only be iterated over"},
      {"x.view(*l)", "'*' needs a tuple"},
      {"getattr(self, str(n))", "getattr needs the attribute's name"},
  });
}

TEST_F(Errors, OfSize) {
  const std::string too_deep = "the program is nested more than";
  expect_in_body({
      {"return " + repeated("(", 50'000) + "x" + repeated(")", 50'000), too_deep},
      {"return " + repeated("-", 50'000) + "x", too_deep},
      {"return " + repeated("not ", 50'000) + "x", too_deep},
      {"return x" + repeated(" + x", 50'000), "this expression is nested more than"},
      {"return n" + repeated(" < n", 5'000), too_deep},
      {"if n: pass" + repeated("\n  elif n: pass", 5'000), too_deep},
      {repeated("if n: return 1\n  ", 5'000), too_deep},
      {repeated("x = (x,)\n  ", 100), "this type is nested more than"},
      {repeated("x = (x, x)\n  ", 60), "this type has more than"},
  });
}

}  // namespace
}  // namespace rl::script
